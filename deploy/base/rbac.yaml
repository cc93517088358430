apiVersion: v1
kind: ServiceAccount
metadata:
  name: wattshed
  namespace: wattshed-system
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: wattshed
rules:
  # Read its own kinds and report on them.
  - apiGroups: [wattshed.dev]
    resources: [powerenvelopes, nodepowerprofiles, workloadpolicies]
    verbs: [get, list, watch]
  - apiGroups: [wattshed.dev]
    resources: [powerenvelopes/status, nodepowerprofiles/status, workloadpolicies/status]
    verbs: [patch]
  # Cordon nodes and record their power state; lift gates; tell a WaitForFirstConsumer claim
  # its node.
  - apiGroups: [""]
    resources: [nodes, pods, persistentvolumeclaims]
    verbs: [get, list, watch, patch]
  # Place pods, and drain nodes within their disruption budgets. It cannot delete a pod.
  - apiGroups: [""]
    resources: [pods/binding, pods/eviction]
    verbs: [create]
  # Say why a pod waits; throttle those that consent, and record their original resources.
  - apiGroups: [""]
    resources: [pods/status, pods/resize]
    verbs: [patch]
  - apiGroups: [""]
    resources: [events]
    verbs: [create, patch]
  # What decides where a pod fits, when it is due, and whether it may be moved or resized. Jobs are
  # patched to hand an interrupted job's progress on to its next pod.
  - apiGroups: [""]
    resources: [namespaces, persistentvolumes]
    verbs: [get, list, watch]
  - apiGroups: [storage.k8s.io]
    resources: [storageclasses, csinodes, csidrivers, csistoragecapacities, volumeattachments]
    verbs: [list, watch]
  - apiGroups: [batch]
    resources: [jobs]
    verbs: [get, list, watch, patch]
  - apiGroups: [batch]
    resources: [cronjobs]
    verbs: [list, watch]
  - apiGroups: [scheduling.k8s.io, scheduling.x-k8s.io, scheduling.volcano.sh]
    resources: [podgroups]
    verbs: [list, watch]
  - apiGroups: [apps]
    resources: [daemonsets, deployments, statefulsets]
    verbs: [list, watch]
  - apiGroups: [policy]
    resources: [poddisruptionbudgets]
    verbs: [list, watch]
  - apiGroups: [autoscaling]
    resources: [horizontalpodautoscalers]
    verbs: [list, watch]
  - apiGroups: [autoscaling.k8s.io]
    resources: [verticalpodautoscalers]
    verbs: [list, watch]
  # Answer for an AdmissionCheck, where Kueue is installed.
  - apiGroups: [kueue.x-k8s.io]
    resources: [admissionchecks, resourceflavors, workloads]
    verbs: [get, list, watch]
  - apiGroups: [kueue.x-k8s.io]
    resources: [admissionchecks/status, workloads/status]
    verbs: [patch]
  # A kubelet's Lease shows that its node is alive.
  - apiGroups: [coordination.k8s.io]
    resources: [leases]
    verbs: [get]
  # Pods' CPU use, where metrics-server is the source.
  - apiGroups: [metrics.k8s.io]
    resources: [pods]
    verbs: [list]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata:
  name: wattshed
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: ClusterRole, name: wattshed}
subjects:
  - {kind: ServiceAccount, name: wattshed, namespace: wattshed-system}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
metadata:
  name: wattshed
  namespace: wattshed-system
rules:
  # Elect a leader.
  - apiGroups: [coordination.k8s.io]
    resources: [leases]
    verbs: [get, create, update]
  # BMC passwords and forecast tokens, from this namespace only.
  - apiGroups: [""]
    resources: [secrets]
    verbs: [get]
  # Keep fetched forecasts, learned models and the accounts, and delete accounts after 13 months.
  - apiGroups: [""]
    resources: [configmaps]
    verbs: [get, list, create, update, delete]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: RoleBinding
metadata:
  name: wattshed
  namespace: wattshed-system
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: Role, name: wattshed}
subjects:
  - {kind: ServiceAccount, name: wattshed, namespace: wattshed-system}
