# With the operator gone nothing would wake a node, so its parts cannot be deleted while one is
# off or capped. The API server itself refuses, and says what to do.
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicy
metadata:
  name: wattshed-uninstall
spec:
  paramKind: {apiVersion: v1, kind: Node}
  matchConstraints:
    namespaceSelector:
      matchExpressions:
        - key: kubernetes.io/metadata.name
          operator: In
          values: [wattshed-system, wattshed-shutdown]
    resourceRules:
      - operations: [DELETE]
        apiGroups: ["", apps]
        apiVersions: [v1]
        resources: [deployments, serviceaccounts, services]
        resourceNames: [wattshed, relay]
      - operations: [DELETE]
        apiGroups: [rbac.authorization.k8s.io]
        apiVersions: [v1]
        resources: [roles, rolebindings, clusterroles, clusterrolebindings]
        resourceNames: [wattshed, wattshed-metal3, wattshed-view, wattshed-webhook]
      - operations: [DELETE]
        apiGroups: [""]
        apiVersions: [v1]
        resources: [namespaces]
      - operations: [DELETE]
        apiGroups: [apiextensions.k8s.io]
        apiVersions: [v1]
        resources: [customresourcedefinitions]
        resourceNames:
          - nodepowerprofiles.wattshed.dev
          - powerenvelopes.wattshed.dev
          - workloadpolicies.wattshed.dev
      # The chart's pre-delete hook, so that Helm stops before it has deleted anything.
      - operations: [CREATE]
        apiGroups: [""]
        apiVersions: [v1]
        resources: [configmaps]
        resourceNames: [wattshed-uninstall]
  validations:
    - expression: "false"
      reason: Forbidden
      messageExpression: >-
        !('wattshed.dev/power-state' in params.metadata.labels) ?
        'node ' + params.metadata.name + ' has a power cap, and nothing would lift it. Run kubectl
        delete powerenvelopes --all (or, with no operator running, wattshed restore), and try again
        once kubectl get nodes -l wattshed.dev/capped finds none. To leave caps, remove that label' :
        'node ' + params.metadata.name + ' is ' + params.metadata.labels['wattshed.dev/power-state']
        + ', and nothing would wake it. Run kubectl delete powerenvelopes --all (or, with no
        operator running, wattshed restore), and try again once kubectl get nodes -l
        wattshed.dev/power-state finds none. To leave nodes off, first run kubectl delete
        validatingadmissionpolicybinding wattshed-uninstall'
---
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicyBinding
metadata:
  name: wattshed-uninstall
spec:
  policyName: wattshed-uninstall
  validationActions: [Deny]
  paramRef:
    parameterNotFoundAction: Allow
    selector:
      matchExpressions:
        - {key: wattshed.dev/power-state, operator: Exists}
---
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicyBinding
metadata:
  name: wattshed-uninstall-capped
spec:
  policyName: wattshed-uninstall
  validationActions: [Deny]
  paramRef:
    parameterNotFoundAction: Allow
    selector:
      matchExpressions:
        - {key: wattshed.dev/capped, operator: Exists}
---
# Likewise while a WorkloadPolicy holds pods, whose owners never asked for the gate.
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicy
metadata:
  name: wattshed-uninstall-held
spec:
  failurePolicy: Ignore # the WorkloadPolicy CRD need not be installed
  paramKind: {apiVersion: wattshed.dev/v1alpha1, kind: WorkloadPolicy}
  matchConstraints:
    namespaceSelector:
      matchExpressions:
        - {key: kubernetes.io/metadata.name, operator: In, values: [wattshed-system]}
    resourceRules:
      - operations: [DELETE]
        apiGroups: ["", apps, rbac.authorization.k8s.io, apiextensions.k8s.io]
        apiVersions: [v1]
        resources:
          - namespaces
          - deployments
          - serviceaccounts
          - roles
          - rolebindings
          - clusterroles
          - clusterrolebindings
          - customresourcedefinitions
        resourceNames:
          - wattshed
          - wattshed-system
          - nodepowerprofiles.wattshed.dev
          - powerenvelopes.wattshed.dev
          - workloadpolicies.wattshed.dev
      - operations: [CREATE]
        apiGroups: [""]
        apiVersions: [v1]
        resources: [configmaps]
        resourceNames: [wattshed-uninstall]
  validations:
    - expression: params.?status.?held.orValue(0) == 0
      reason: Forbidden
      messageExpression: >-
        'WorkloadPolicy ' + params.metadata.name + ' holds pods, which would never start. Run
        kubectl delete powerenvelopes --all, and try again once kubectl get workloadpolicies shows
        none held. With no operator running, run wattshed restore and delete the WorkloadPolicies'
---
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicyBinding
metadata:
  name: wattshed-uninstall-held
spec:
  policyName: wattshed-uninstall-held
  validationActions: [Deny]
  paramRef:
    parameterNotFoundAction: Allow
    selector: {}
