# The admission webhook that WorkloadPolicies need. The operator fills in the configuration and the
# Secret. They are shipped empty so that it needs no right to create either, and so that they go
# when Wattshed is uninstalled.
apiVersion: admissionregistration.k8s.io/v1
kind: MutatingWebhookConfiguration
metadata:
  name: wattshed
---
apiVersion: v1
kind: Secret
metadata:
  name: wattshed-webhook
  namespace: wattshed-system
---
apiVersion: v1
kind: Service
metadata:
  name: wattshed-webhook
  namespace: wattshed-system
spec:
  selector:
    app.kubernetes.io/name: wattshed
  ports:
    - {name: webhook, port: 443, targetPort: webhook}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: wattshed-webhook
rules:
  - apiGroups: [admissionregistration.k8s.io]
    resources: [mutatingwebhookconfigurations]
    resourceNames: [wattshed]
    verbs: [get, patch]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata:
  name: wattshed-webhook
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: ClusterRole, name: wattshed-webhook}
subjects:
  - {kind: ServiceAccount, name: wattshed, namespace: wattshed-system}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
metadata:
  name: wattshed-webhook
  namespace: wattshed-system
rules:
  - apiGroups: [""]
    resources: [secrets]
    resourceNames: [wattshed-webhook]
    verbs: [patch]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: RoleBinding
metadata:
  name: wattshed-webhook
  namespace: wattshed-system
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: Role, name: wattshed-webhook}
subjects:
  - {kind: ServiceAccount, name: wattshed, namespace: wattshed-system}
