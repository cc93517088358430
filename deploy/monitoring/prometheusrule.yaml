apiVersion: monitoring.coreos.com/v1
kind: PrometheusRule
metadata:
  name: wattshed
  namespace: wattshed-system
  labels:
    app.kubernetes.io/name: wattshed
spec:
  groups:
    - name: wattshed
      rules:
        - alert: WattshedDown
          expr: absent(up{job="wattshed"} == 1)
          for: 5m
          labels:
            severity: critical
          annotations:
            summary: No Wattshed replica answers, so its pods are not placed and no node is woken.
