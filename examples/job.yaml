# Starts at the greenest time that lets it finish within eight hours.
apiVersion: batch/v1
kind: Job
metadata:
  name: report
spec:
  template:
    metadata:
      annotations:
        wattshed.dev/due: 8h
        wattshed.dev/duration: 10m
    spec:
      schedulerName: wattshed
      restartPolicy: Never
      containers:
        - name: report
          image: busybox:1.37
          command: [sleep, "600"]
          resources:
            requests: {cpu: "1", memory: 64Mi}
