# kube-scheduler still places these pods. Wattshed only chooses when, by lifting the gate.
apiVersion: batch/v1
kind: CronJob
metadata:
  name: backup
spec:
  schedule: "0 1 * * *"
  jobTemplate:
    spec:
      template:
        metadata:
          annotations:
            wattshed.dev/due: 20h
            wattshed.dev/duration: 30m
        spec:
          schedulingGates: [{name: wattshed.dev/plan}]
          restartPolicy: Never
          containers:
            - name: backup
              image: busybox:1.37
              command: [sleep, "1800"]
              resources:
                requests: {cpu: 500m, memory: 64Mi}
