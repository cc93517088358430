# What `wattshed plan` and `explain` read beyond the caller's own namespace. It names no tenant's
# work, which is why it leaves out nodes and the operator's ConfigMaps. See docs/operating.md.
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: wattshed-view
  labels:
    rbac.authorization.k8s.io/aggregate-to-view: "true"
rules:
  - apiGroups: [wattshed.dev]
    resources: [powerenvelopes, workloadpolicies]
    verbs: [get, list, watch]
  # Whether an operator is running.
  - apiGroups: [coordination.k8s.io]
    resources: [leases]
    resourceNames: [wattshed]
    verbs: [get]
