# Made from controller/api/ by `python -m hack.generate`. Do not edit.
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata:
  name: nodepowerprofiles.wattshed.dev
spec:
  group: wattshed.dev
  scope: Cluster
  names:
    kind: NodePowerProfile
    plural: nodepowerprofiles
    singular: nodepowerprofile
    shortNames:
    - npp
    categories:
    - wattshed
  versions:
  - name: v1alpha1
    served: true
    storage: true
    subresources:
      status: {}
    additionalPrinterColumns:
    - name: Nodes
      type: integer
      jsonPath: .status.nodes
    - name: Switchable
      type: integer
      jsonPath: .status.switchable
    - name: Driver
      type: string
      jsonPath: .spec.driver.type
    - name: Idle-W
      type: number
      jsonPath: .spec.watts[0]
    - name: Ready
      type: string
      jsonPath: .status.conditions[?(@.type=="Ready")].status
    - name: Age
      type: date
      jsonPath: .metadata.creationTimestamp
    schema:
      openAPIV3Schema:
        type: object
        description: The power curve of a kind of machine, and how Wattshed switches it on and off.
        properties:
          metadata:
            type: object
            properties:
              name:
                type: string
                maxLength: 63
          spec:
            description: The power curve of a kind of machine, and how Wattshed switches it on and off.
            properties:
              nodeSelector:
                description: 'Default: every node. Of several profiles, a node takes the one with the
                  most terms here.'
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
                          enum:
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
                      required:
                      - key
                      - operator
                      type: object
                      x-kubernetes-validations:
                      - message: In and NotIn need values; Exists and DoesNotExist take none
                        rule: (self.operator in ['In', 'NotIn']) == (has(self.values) && size(self.values)
                          > 0)
                    maxItems: 64
                    type: array
                type: object
              watts:
                description: The draw at evenly spaced CPU loads from idle to full, without the devices.
                items:
                  maximum: 1000000000000.0
                  minimum: 0
                  type: number
                maxItems: 101
                minItems: 2
                type: array
              offWatts:
                description: The draw while off, such as the BMC's.
                maximum: 1000000000000.0
                minimum: 0
                type: number
                default: 0
              boot:
                description: From power-on until the node is Ready. Nodes are woken this far ahead of
                  planned starts.
                properties:
                  seconds:
                    description: How long it usually takes.
                    maximum: 86400
                    minimum: 0
                    type: number
                  watts:
                    maximum: 1000000000000.0
                    minimum: 0
                    type: number
                    description: 'The mean draw meanwhile. Default: the idle draw.'
                required: &id001
                - seconds
                type: object
              shutdown:
                description: From the shutdown command until the power is off.
                properties:
                  seconds:
                    description: How long it usually takes.
                    maximum: 86400
                    minimum: 0
                    type: number
                  watts:
                    maximum: 1000000000000.0
                    minimum: 0
                    type: number
                    description: 'The mean draw meanwhile. Default: the idle draw.'
                required: *id001
                type: object
              devices:
                description: GPUs and other extended resources.
                items:
                  description: What each unit of an extended resource adds to the node's own watts.
                  properties:
                    resource:
                      description: Its name in pods' requests, such as nvidia.com/gpu.
                      maxLength: 317
                      minLength: 1
                      type: string
                    idleWatts:
                      description: The draw of one that no pod has claimed.
                      maximum: 1000000000000.0
                      minimum: 0
                      type: number
                    busyWatts:
                      description: The draw of one that a pod has claimed.
                      maximum: 1000000000000.0
                      minimum: 0
                      type: number
                  required:
                  - resource
                  - idleWatts
                  - busyWatts
                  type: object
                  x-kubernetes-validations:
                  - message: busyWatts must not be below idleWatts
                    rule: double(self.busyWatts) >= double(self.idleWatts)
                maxItems: 16
                type: array
                x-kubernetes-list-map-keys:
                - resource
                x-kubernetes-list-type: map
              driver:
                description: Without one, a node is never drained or powered off.
                properties:
                  type:
                    enum:
                    - Simulated
                    - Webhook
                    - Redfish
                    - IPMI
                    - WakeOnLAN
                    - Metal3
                    type: string
                    description: Simulated, Webhook, Redfish, IPMI, WakeOnLAN or Metal3.
                  url:
                    maxLength: 2048
                    pattern: ^https?://[^/?#@\s]+(/[^?#\s]*)?$
                    type: string
                    description: 'Webhook: GET <url>/<node> answers {"power": "on"} or "off", and PUT
                      switches.'
                  addresses:
                    additionalProperties:
                      maxLength: 512
                      type: string
                    maxProperties: 5000
                    type: object
                    description: 'By node name. Redfish: the BMC''s URL, or one system''s. IPMI: host
                      or host:port. WakeOnLAN: a MAC address. Metal3: a BareMetalHost''s namespace/name.
                      A node that is not listed stays on.'
                  secretRef:
                    description: 'Redfish and IPMI: keys username and password, or <node>.username and
                      <node>.password for one node''s own. Webhook: key token, sent as a bearer token.'
                    properties:
                      name:
                        description: The Secret's name.
                        maxLength: 253
                        pattern: ^[a-z0-9]([-a-z0-9.]*[a-z0-9])?$
                        type: string
                    required:
                    - name
                    type: object
                  ca:
                    maxLength: 65536
                    type: string
                    description: 'Redfish and Webhook: PEM certificates to trust in place of the system''s.'
                  fingerprints:
                    additionalProperties:
                      pattern: ^[0-9A-Fa-f]{2}(:?[0-9A-Fa-f]{2}){31}$
                      type: string
                    maxProperties: 5000
                    type: object
                    description: 'Redfish, by node name: the SHA-256 fingerprint of the only certificate
                      to accept from its BMC, whoever signed it and whatever names it holds.'
                  insecureSkipVerify:
                    description: 'Redfish and Webhook: accept any certificate. Whoever can intercept gets
                      the credentials.'
                    type: boolean
                    default: false
                  skipIdentityCheck:
                    description: 'Redfish, IPMI and Metal3: power off without proof that the address is
                      the Node''s machine, for hardware that gives none. A wrong address then switches
                      off the wrong machine.'
                    type: boolean
                    default: false
                  forceOff:
                    description: 'Redfish and IPMI: cut the power of a drained node that has not shut
                      down in time.'
                    type: boolean
                    default: false
                  requestTimeout:
                    description: 'Redfish, IPMI and Webhook: how long each request may take. An IPMI order:
                      10s at most.'
                    maxLength: 64
                    pattern: ^(0|([0-9]{1,9}(\.[0-9]{1,9})?(ms|s|m|h|d)){1,5})$
                    type: string
                    default: 1m
                  readEvery:
                    maxLength: 64
                    pattern: ^(0|([0-9]{1,9}(\.[0-9]{1,9})?(ms|s|m|h|d)){1,5})$
                    type: string
                    description: 'Redfish: read watts and temperatures from each BMC this often, such
                      as 1m. Less than 10s counts as 10s. Default: never.'
                  broadcast:
                    maxLength: 260
                    pattern: ^([-._A-Za-z0-9]+|\[[0-9A-Fa-f:.]+\])(:[0-9]{1,5})?$
                    type: string
                    description: 'WakeOnLAN: where magic packets go, as host or host:port, such as 10.0.0.255.'
                  shutdownPod:
                    description: 'WakeOnLAN: the pod that shuts a node down.'
                    properties:
                      image:
                        description: An image with sh, cat and the command, such as busybox.
                        maxLength: 512
                        minLength: 1
                        type: string
                      namespace:
                        description: A namespace that admits privileged pods, and in which Wattshed may
                          create them.
                        pattern: ^[a-z0-9][-a-z0-9]{0,62}$
                        type: string
                        default: wattshed-shutdown
                      command:
                        description: Run as root in the host's process namespace.
                        items:
                          type: string
                        maxItems: 32
                        minItems: 1
                        type: array
                        default:
                        - nsenter
                        - -t
                        - '1'
                        - -m
                        - --
                        - systemctl
                        - poweroff
                    required:
                    - image
                    type: object
                required:
                - type
                type: object
                x-kubernetes-validations:
                - message: the Webhook driver needs url
                  rule: self.type != 'Webhook' || (has(self.url))
                - message: the Redfish driver needs addresses and secretRef
                  rule: self.type != 'Redfish' || (has(self.addresses) && has(self.secretRef))
                - message: the IPMI driver needs addresses and secretRef
                  rule: self.type != 'IPMI' || (has(self.addresses) && has(self.secretRef))
                - message: the WakeOnLAN driver needs addresses and broadcast and shutdownPod
                  rule: self.type != 'WakeOnLAN' || (has(self.addresses) && has(self.broadcast) && has(self.shutdownPod))
                - message: the Metal3 driver needs addresses
                  rule: self.type != 'Metal3' || (has(self.addresses))
                - message: forceOff needs the Redfish or IPMI driver
                  rule: '!has(self.forceOff) || !self.forceOff || self.type in [''Redfish'', ''IPMI'']'
                - message: readEvery needs the Redfish driver
                  rule: '!has(self.readEvery) || self.type == ''Redfish'''
                - message: fingerprints need the Redfish driver
                  rule: '!has(self.fingerprints) || self.type == ''Redfish'''
                - message: requestTimeout must not be zero
                  rule: '!has(self.requestTimeout) || self.requestTimeout.matches(''[1-9]'')'
              powerCap:
                description: Without it, a node is never capped. It needs a Redfish, IPMI, Webhook or
                  Simulated driver.
                properties:
                  minWatts:
                    description: The lowest cap, as the BMC counts the whole machine's draw.
                    exclusiveMinimum: true
                    maximum: 1000000
                    type: number
                    minimum: 0
                required:
                - minWatts
                type: object
              startupTaints:
                description: Keys of taints that a node has only until its agents are up, besides the
                  usual ones. A key may contain *. They are never taken to be part of what the node is
                  when it works.
                items:
                  maxLength: 317
                  pattern: ^[-A-Za-z0-9_./*]+$
                  type: string
                maxItems: 32
                type: array
              timeouts:
                description: Limits on each step of a power cycle.
                properties:
                  drain:
                    description: For the next pod to leave, from the last eviction. After it the node
                      is uncordoned.
                    maxLength: 64
                    pattern: ^(0|([0-9]{1,9}(\.[0-9]{1,9})?(ms|s|m|h|d)){1,5})$
                    type: string
                    default: 10m
                  volumeDetach:
                    description: For the drained pods' volumes to detach. After it the node is uncordoned.
                    maxLength: 64
                    pattern: ^(0|([0-9]{1,9}(\.[0-9]{1,9})?(ms|s|m|h|d)){1,5})$
                    type: string
                    default: 2m
                  shutdown:
                    maxLength: 64
                    pattern: ^(0|([0-9]{1,9}(\.[0-9]{1,9})?(ms|s|m|h|d)){1,5})$
                    type: string
                    description: 'For the power to go off. Default: 3 times shutdown.seconds plus 2m,
                      or else 15m.'
                  boot:
                    maxLength: 64
                    pattern: ^(0|([0-9]{1,9}(\.[0-9]{1,9})?(ms|s|m|h|d)){1,5})$
                    type: string
                    description: 'For the node to be Ready. Default: 3 times boot.seconds plus 30s, or
                      else 15m.'
                  startUp:
                    description: After that, for its devices to appear and its new taints to go. Until
                      then it takes the pods that it can, and no other node is woken for those that it
                      will.
                    maxLength: 64
                    pattern: ^(0|([0-9]{1,9}(\.[0-9]{1,9})?(ms|s|m|h|d)){1,5})$
                    type: string
                    default: 15m
                  backOff:
                    description: The rest after a failure. It doubles with each one in a row, up to 32
                      times this.
                    maxLength: 64
                    pattern: ^(0|([0-9]{1,9}(\.[0-9]{1,9})?(ms|s|m|h|d)){1,5})$
                    type: string
                    default: 5m
                  leaveOn:
                    description: How long a node that someone powered on or uncordoned by hand is left
                      on.
                    maxLength: 64
                    pattern: ^(0|([0-9]{1,9}(\.[0-9]{1,9})?(ms|s|m|h|d)){1,5})$
                    type: string
                    default: 1h
                type: object
                default: {}
            required:
            - watts
            type: object
            x-kubernetes-validations:
            - message: powerCap needs a Redfish, IPMI, Webhook or Simulated driver
              rule: '!has(self.powerCap) || (has(self.driver) && self.driver.type in [''Redfish'', ''IPMI'',
                ''Webhook'', ''Simulated''])'
          status:
            description: What the operator made of the profile.
            properties:
              observedGeneration:
                type: integer
                description: The generation of the spec that this describes.
              nodes:
                type: integer
                description: How many nodes use this profile.
              switchable:
                type: integer
                description: How many of them its driver has a usable address for.
              conditions:
                description: 'Ready: the spec is usable. Switchable: every node has an address of its
                  own. Overlapping: another profile selects some of the same nodes just as closely. DriverHealthy:
                  no node is waiting for its driver to work again. Cappable, with powerCap: no node''s
                  BMC lacks, refuses or ignores caps.'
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
        required:
        - spec
