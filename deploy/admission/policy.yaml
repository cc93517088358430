# Gives Wattshed's scheduling gate to every new pod that carries one of its annotations, so that
# owners need add nothing else. The pod keeps its scheduler. See docs/workloads.md.
# The chart uses v1 where that is served.
apiVersion: admissionregistration.k8s.io/v1beta1
kind: MutatingAdmissionPolicy
metadata:
  name: wattshed-gate
spec:
  # A pod that cannot be gated starts as if Wattshed were not there.
  failurePolicy: Ignore
  reinvocationPolicy: IfNeeded
  matchConstraints:
    resourceRules:
      - apiGroups: [""]
        apiVersions: [v1]
        operations: [CREATE]
        resources: [pods]
    # Neither the cluster nor Wattshed itself may wait for Wattshed.
    namespaceSelector:
      matchExpressions:
        - key: kubernetes.io/metadata.name
          operator: NotIn
          values: [kube-system, wattshed-system]
  matchConditions:
    - name: annotated
      expression: >-
        has(object.metadata.annotations) &&
        ["class", "due", "not-before", "duration", "phases", "min-cpu", "interruptible", "latency",
        "gang"]
        .exists(name, ("wattshed.dev/" + name) in object.metadata.annotations)
    - name: not-bound-already
      expression: object.spec.?nodeName.orValue("") == ""
    - name: not-opted-in-already
      expression: >-
        object.spec.?schedulerName.orValue("") != "wattshed" &&
        !object.spec.?schedulingGates.orValue([]).exists(gate, gate.name == "wattshed.dev/plan")
    - name: not-a-daemon
      expression: >-
        !object.metadata.?ownerReferences.orValue([]).exists(owner, owner.kind == "DaemonSet")
  mutations:
    - patchType: ApplyConfiguration
      applyConfiguration:
        expression: >-
          Object{spec: Object.spec{schedulingGates:
          [Object.spec.schedulingGates{name: "wattshed.dev/plan"}]}}
---
apiVersion: admissionregistration.k8s.io/v1beta1
kind: MutatingAdmissionPolicyBinding
metadata:
  name: wattshed-gate
spec:
  policyName: wattshed-gate
