apiVersion: monitoring.coreos.com/v1
kind: ServiceMonitor
metadata:
  name: wattshed
  namespace: wattshed-system
  labels:
    app.kubernetes.io/name: wattshed
spec:
  jobLabel: app.kubernetes.io/name # the series get job="wattshed"
  selector:
    matchLabels:
      app.kubernetes.io/name: wattshed
  endpoints:
    - port: metrics
