apiVersion: v1
kind: Service
metadata:
  name: wattshed-metrics
  namespace: wattshed-system
  labels:
    app.kubernetes.io/name: wattshed
spec:
  clusterIP: None
  selector:
    app.kubernetes.io/name: wattshed
  ports:
    - {name: metrics, port: 8080, targetPort: metrics}
---
apiVersion: policy/v1
kind: PodDisruptionBudget
metadata:
  name: wattshed
  namespace: wattshed-system
spec:
  maxUnavailable: 1
  unhealthyPodEvictionPolicy: AlwaysAllow
  selector:
    matchLabels:
      app.kubernetes.io/name: wattshed
