# Only for the Metal3 driver, which sets a BareMetalHost's spec.online.
# Whoever may patch a host may also have it reinstalled.
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: wattshed-metal3
rules:
  - apiGroups: [metal3.io]
    resources: [baremetalhosts]
    verbs: [get, patch]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata:
  name: wattshed-metal3
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: ClusterRole, name: wattshed-metal3}
subjects:
  - {kind: ServiceAccount, name: wattshed, namespace: wattshed-system}
