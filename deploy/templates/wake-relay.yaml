{{- with .Values.wakeOnLAN.relayTo }}
{{- $operator := (include "wattshed.file" (list $ "base/deployment.yaml") | fromYaml).spec.template.spec }}
apiVersion: apps/v1
kind: Deployment
metadata:
  name: relay
  namespace: wattshed-shutdown
spec:
  strategy: {type: Recreate} # its port is the host's
  selector:
    matchLabels: {app.kubernetes.io/name: wattshed-relay}
  template:
    metadata:
      labels: {app.kubernetes.io/name: wattshed-relay}
      annotations:
        cluster-autoscaler.kubernetes.io/safe-to-evict: "false" # its node stays on
    spec:
      hostNetwork: true
      automountServiceAccountToken: false
      imagePullSecrets: {{ toJson $.Values.imagePullSecrets }}
      nodeSelector: {{ toJson $.Values.nodeSelector }}
      priorityClassName: {{ $.Values.priorityClassName | default $operator.priorityClassName }}
      tolerations: {{ $.Values.tolerations | default $operator.tolerations | toJson }}
      affinity: {{ $.Values.affinity | default $operator.affinity | toJson }}
      securityContext: {{ toJson $operator.securityContext }}
      containers:
        - name: relay
          image: {{ printf "%s:%s" $.Values.image.repository ($.Values.image.tag | default $.Chart.AppVersion | toString) }}
          imagePullPolicy: {{ $.Values.image.pullPolicy }}
          command: [python3, -m, controller.drivers.wake_relay]
          args: ["$(POD_IP)", "9009", {{ quote . }}, "9"]
          env:
            - name: POD_IP
              valueFrom: {fieldRef: {fieldPath: status.podIP}}
          ports:
            - {name: wake, containerPort: 9009, protocol: UDP}
          resources:
            requests: {cpu: 1m, memory: 16Mi}
            limits: {memory: 64Mi}
          securityContext: {{ toJson (first $operator.containers).securityContext }}
---
apiVersion: v1
kind: Service
metadata:
  name: relay
  namespace: wattshed-shutdown
spec:
  selector: {app.kubernetes.io/name: wattshed-relay}
  ports:
    - {port: 9, targetPort: wake, protocol: UDP}
{{- end }}
