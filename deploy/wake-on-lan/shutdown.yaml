# Only for the WakeOnLAN driver, which shuts a node down with a privileged pod.
# Whoever may create pods in this namespace is root on every node.
apiVersion: v1
kind: Namespace
metadata:
  name: wattshed-shutdown
  labels:
    pod-security.kubernetes.io/enforce: privileged
---
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
metadata:
  name: wattshed
  namespace: wattshed-shutdown
rules:
  - apiGroups: [""]
    resources: [pods]
    verbs: [create, delete]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: RoleBinding
metadata:
  name: wattshed
  namespace: wattshed-shutdown
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: Role, name: wattshed}
subjects:
  - {kind: ServiceAccount, name: wattshed, namespace: wattshed-system}
