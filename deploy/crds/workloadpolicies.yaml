# Made from controller/api/ by `python -m hack.generate`. Do not edit.
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata:
  name: workloadpolicies.wattshed.dev
spec:
  group: wattshed.dev
  scope: Cluster
  names:
    kind: WorkloadPolicy
    plural: workloadpolicies
    singular: workloadpolicy
    shortNames:
    - wlp
    categories:
    - wattshed
  versions:
  - name: v1alpha1
    served: true
    storage: true
    subresources:
      status: {}
    additionalPrinterColumns:
    - name: Due
      type: string
      jsonPath: .spec.defaults.due
    - name: Min-CPU%
      type: integer
      jsonPath: .spec.defaults.minCpuPercent
    - name: Namespaces
      type: integer
      jsonPath: .status.namespaces
    - name: Pods
      type: integer
      jsonPath: .status.pods
    - name: Held
      type: integer
      jsonPath: .status.held
    - name: Resized
      type: integer
      jsonPath: .status.resized
    - name: Gating
      type: string
      jsonPath: .status.conditions[?(@.type=="Gating")].reason
    - name: Ready
      type: string
      jsonPath: .status.conditions[?(@.type=="Ready")].status
    - name: Age
      type: date
      jsonPath: .metadata.creationTimestamp
    schema:
      openAPIV3Schema:
        type: object
        description: Has Wattshed time and size the pods that it selects. They keep their own scheduler.
        properties:
          metadata:
            type: object
            properties:
              name:
                type: string
                maxLength: 63
          spec:
            description: Has Wattshed time and size the pods that it selects. They keep their own scheduler.
            properties:
              namespaceSelector:
                description: 'Default: every namespace. Those named kube-* and Wattshed''s own are never
                  selected.'
                properties:
                  matchLabels:
                    additionalProperties:
                      type: string
                    description: Labels that must all be present with these values.
                    type: object
                  matchExpressions:
                    description: Tests that must all pass.
                    items:
                      description: A test of one label.
                      properties:
                        key:
                          description: The label's key.
                          type: string
                        operator:
                          description: How the label is tested.
                          enum: &id001
                          - In
                          - NotIn
                          - Exists
                          - DoesNotExist
                          type: string
                        values:
                          description: The values for In and NotIn.
                          items:
                            type: string
                          type: array
                      required: &id002
                      - key
                      - operator
                      type: object
                      x-kubernetes-validations: &id003
                      - message: In and NotIn need values; Exists and DoesNotExist take none
                        rule: (self.operator in ['In', 'NotIn']) == (has(self.values) && size(self.values)
                          > 0)
                    maxItems: 64
                    type: array
                type: object
              podSelector:
                description: 'Default: every pod. Of several policies, a pod takes the one with the most
                  terms in its two selectors, and then the first by name.'
                properties:
                  matchLabels:
                    additionalProperties:
                      type: string
                    description: Labels that must all be present with these values.
                    type: object
                  matchExpressions:
                    description: Tests that must all pass.
                    items:
                      description: A test of one label.
                      properties:
                        key:
                          description: The label's key.
                          type: string
                        operator:
                          description: How the label is tested.
                          enum: *id001
                          type: string
                        values:
                          description: The values for In and NotIn.
                          items:
                            type: string
                          type: array
                      required: *id002
                      type: object
                      x-kubernetes-validations: *id003
                    maxItems: 64
                    type: array
                type: object
              defaults:
                description: Each stands in for a pod's annotation, unless the pod or its owners give
                  one.
                properties:
                  due:
                    maxLength: 64
                    pattern: ^(0|([0-9]{1,9}(\.[0-9]{1,9})?(ms|s|m|h|d)){1,5})$
                    type: string
                    description: How long after its Job's creation a batch pod must have finished. Up
                      to 90d.
                  duration:
                    maxLength: 64
                    pattern: ^(0|([0-9]{1,9}(\.[0-9]{1,9})?(ms|s|m|h|d)){1,5})$
                    type: string
                    description: 'A batch pod''s run time at full speed. Up to 90d. Default: learned from
                      earlier runs.'
                  minCpuPercent:
                    maximum: 100
                    minimum: 1
                    type: integer
                    description: Consent to resizing, down to this share of the CPU that the pod requests.
                  interruptible:
                    type: boolean
                    description: The jobs checkpoint, so one may be paused if its Job does not count that
                      as a failure.
                type: object
              allowOverLimit:
                description: 'Whether run-now or class: service lets a job pass a grid limit. False holds
                  even where another policy gives the defaults.'
                type: boolean
                default: true
            type: object
            default: {}
          status:
            description: What the policy selects, and what Wattshed is doing to that.
            properties:
              observedGeneration:
                type: integer
                description: The generation of the spec that this describes.
              namespaces:
                type: integer
                description: The namespaces that it selects.
              pods:
                type: integer
                description: The pending and running pods that take their defaults from it.
              held:
                type: integer
                description: Those of them that wait for Wattshed.
              resized:
                type: integer
                description: Those of them whose CPU request or limit is lowered.
              conditions:
                description: 'Ready: the spec is usable. Gating: the webhook is registered to hold its
                  new pods. Overlapping: some pods that it selects take their defaults from another policy.'
                items:
                  description: One aspect of an object's state.
                  properties:
                    type:
                      description: The aspect, such as Ready.
                      type: string
                    status:
                      description: Whether it holds.
                      enum:
                      - 'True'
                      - 'False'
                      - Unknown
                      type: string
                    reason:
                      description: The cause, as one CamelCase word.
                      type: string
                    message:
                      description: The cause, for a person.
                      type: string
                    lastTransitionTime:
                      type: string
                      description: When the status last changed.
                      format: date-time
                    observedGeneration:
                      type: integer
                      description: The generation of the spec that this describes.
                  required:
                  - type
                  - status
                  - reason
                  type: object
                type: array
                x-kubernetes-list-map-keys:
                - type
                x-kubernetes-list-type: map
            type: object
