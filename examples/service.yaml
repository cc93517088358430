# Starts at once, packed onto few nodes, and may be sized down to 100m while it is quiet.
apiVersion: apps/v1
kind: Deployment
metadata:
  name: web
spec:
  replicas: 3
  selector:
    matchLabels: {app: web}
  template:
    metadata:
      labels: {app: web}
      annotations:
        wattshed.dev/min-cpu: 100m
    spec:
      schedulerName: wattshed
      containers:
        - name: web
          image: busybox:1.37
          command: [httpd, -f, -p, "8080"]
          resources:
            requests: {cpu: 500m, memory: 64Mi}
---
# Wattshed drains a node only as fast as this allows.
apiVersion: policy/v1
kind: PodDisruptionBudget
metadata:
  name: web
spec:
  maxUnavailable: 1
  selector:
    matchLabels: {app: web}
