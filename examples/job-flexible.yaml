# A job that checkpoints, and consents to being slowed or paused when power is short.
apiVersion: batch/v1
kind: Job
metadata:
  name: train
spec:
  podFailurePolicy: # without this, each pause would count against backoffLimit
    rules:
      - action: Ignore
        onPodConditions: [{type: DisruptionTarget}]
  template:
    metadata:
      annotations:
        wattshed.dev/due: 24h
        wattshed.dev/phases: "[{duration: 20m, cpu: 500m}, {duration: 1h, cpu: 2}]"
        wattshed.dev/min-cpu: 250m
        wattshed.dev/interruptible: "true"
    spec:
      schedulerName: wattshed
      restartPolicy: Never
      containers:
        - name: train
          image: busybox:1.37
          command: [sleep, "4800"]
          resources:
            requests: {cpu: "2", memory: 64Mi}
