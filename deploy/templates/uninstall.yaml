{{ include "wattshed.file" (list . "base/uninstall.yaml") }}
---
# The policy above refuses this while a node is off, which stops `helm uninstall`.
apiVersion: v1
kind: ConfigMap
metadata:
  name: wattshed-uninstall
  namespace: {{ quote .Release.Namespace }}
  annotations:
    helm.sh/hook: pre-delete
    helm.sh/hook-delete-policy: before-hook-creation,hook-succeeded
