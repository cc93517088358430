# Made from controller/api/ by `python -m hack.generate`. Do not edit.
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata:
  name: powerenvelopes.wattshed.dev
spec:
  group: wattshed.dev
  scope: Cluster
  names:
    kind: PowerEnvelope
    plural: powerenvelopes
    singular: powerenvelope
    shortNames:
    - penv
    categories:
    - wattshed
  versions:
  - name: v1alpha1
    served: true
    storage: true
    subresources:
      status: {}
    additionalPrinterColumns:
    - name: Mode
      type: string
      jsonPath: .spec.mode
    - name: Policy
      type: string
      jsonPath: .spec.policy
    - name: Watts
      type: number
      jsonPath: .status.powerWatts
    - name: Renewable
      type: number
      jsonPath: .status.renewableWatts
    - name: Green%
      type: integer
      jsonPath: .status.greenPercent
    - name: 'On'
      type: integer
      jsonPath: .status.nodes.on
    - name: 'Off'
      type: integer
      jsonPath: .status.nodes.off
    - name: Held
      type: integer
      jsonPath: .status.pods.held
    - name: Forecast
      type: string
      jsonPath: .status.conditions[?(@.type=="ForecastReady")].reason
    - name: Ready
      type: string
      jsonPath: .status.conditions[?(@.type=="Ready")].status
    - name: Age
      type: date
      jsonPath: .metadata.creationTimestamp
    schema:
      openAPIV3Schema:
        type: object
        description: The power that a set of nodes may count on, and the rules for spending it.
        properties:
          metadata:
            type: object
            properties:
              name:
                type: string
                maxLength: 63
          spec:
            description: The power that a set of nodes may count on, and the rules for spending it.
            properties:
              nodeSelector:
                description: 'The nodes that share this power. Absent: every node. A node that two envelopes
                  select belongs to the older one.'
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
              mode:
                description: Observe decides and reports, but never holds, evicts, resizes or switches.
                enum:
                - Enforce
                - Observe
                type: string
                default: Enforce
              policy:
                description: How pods are started and placed, and nodes switched.
                enum:
                - adaptive
                - autoscale
                - backfill
                - dynamic-backfill
                - ml-backfill
                - random
                - round-robin
                - spread
                type: string
                default: adaptive
              objective:
                enum:
                - GridEnergy
                - Carbon
                - Cost
                type: string
                description: What to use least of. Carbon needs grid.carbon, and Cost needs grid.price.
                default: GridEnergy
              precedence:
                description: Which holds when the grid limit and a due date cannot both.
                enum:
                - Limit
                - DueDate
                type: string
                default: Limit
              renewable:
                description: The site's own solar, wind or other green power.
                properties:
                  forecast:
                    items:
                      description: Power from one time until the next point's.
                      properties:
                        time:
                          description: When this value starts to hold, in RFC 3339 form.
                          format: date-time
                          type: string
                        watts:
                          description: The mean power.
                          maximum: 1000000000000.0
                          minimum: 0
                          type: number
                      required:
                      - time
                      - watts
                      type: object
                    maxItems: 5000
                    minItems: 2
                    type: array
                    description: A value holds until the next one; the last holds for as long as the step
                      before it.
                type: object
              grid:
                description: The site's connection to the grid.
                properties:
                  limitWatts:
                    maximum: 1000000000000.0
                    minimum: 0
                    type: number
                    description: 'The most that the site may draw from the grid. Absent: no limit. 0:
                      off-grid.'
                  carbon:
                    description: The grid's carbon intensity.
                    properties:
                      forecast:
                        items:
                          description: Carbon intensity from one time until the next point's.
                          properties:
                            time:
                              description: When this value starts to hold, in RFC 3339 form.
                              format: date-time
                              type: string
                            gramsPerKWh:
                              description: Grams of CO2 for each kWh from the grid.
                              maximum: 1000000.0
                              minimum: 0
                              type: number
                          required:
                          - time
                          - gramsPerKWh
                          type: object
                        maxItems: 5000
                        minItems: 2
                        type: array
                        description: A value holds until the next one; the last holds for as long as the
                          step before it.
                    type: object
                  price:
                    description: The price of grid energy.
                    properties:
                      forecast:
                        items:
                          description: A price from one time until the next point's.
                          properties:
                            time:
                              description: When this value starts to hold, in RFC 3339 form.
                              format: date-time
                              type: string
                            perKWh:
                              description: The price of a kWh from the grid, in any currency. It may be
                                negative.
                              maximum: 1000000000.0
                              minimum: -1000000000.0
                              type: number
                          required:
                          - time
                          - perKWh
                          type: object
                        maxItems: 5000
                        minItems: 2
                        type: array
                        description: A value holds until the next one; the last holds for as long as the
                          step before it.
                    type: object
                type: object
              battery:
                description: Storage that fills from surplus renewable power and is used before the grid.
                properties:
                  capacityWh:
                    description: The energy that it holds when full.
                    exclusiveMinimum: true
                    maximum: 1000000000000.0
                    type: number
                    minimum: 0
                  maxWatts:
                    description: The most that it takes or gives.
                    maximum: 1000000000000.0
                    minimum: 0
                    type: number
                  efficiency:
                    description: The share of a surplus that ends up stored.
                    exclusiveMinimum: true
                    maximum: 1
                    type: number
                    minimum: 0
                    default: 1.0
                  reserveWh:
                    description: Charge that is never planned on, such as what a clean shutdown needs.
                    minimum: 0
                    type: number
                    default: 0.0
                  chargeWh:
                    maximum: 1000000000000.0
                    minimum: 0
                    type: number
                    description: The present charge, for a controller that keeps this field current. Telemetry
                      overrides it. With neither, the battery counts as empty.
                required:
                - capacityWh
                - maxWatts
                type: object
                x-kubernetes-validations:
                - message: reserveWh must not exceed capacityWh
                  rule: self.reserveWh <= self.capacityWh
              pue:
                description: The site's draw for each watt that its nodes draw, which covers cooling and
                  losses.
                maximum: 10
                minimum: 1
                type: number
                default: 1.0
              nodePower:
                description: When nodes are switched, and how much switching is allowed.
                properties:
                  minOn:
                    description: Nodes that stay on however little there is to do.
                    maximum: 1000000
                    minimum: 0
                    type: integer
                    default: 1
                  spare:
                    description: Empty nodes that stay on, so that new pods need not wait for a boot.
                    maximum: 1000000
                    minimum: 0
                    type: integer
                    default: 0
                  idleAfter:
                    description: How long a node must have been unneeded before it is powered off.
                    maxLength: 64
                    pattern: ^(0|([0-9]{1,9}(\.[0-9]{1,9})?(ms|s|m|h|d)){1,5})$
                    type: string
                    default: 10m
                  maxDrainingPercent:
                    description: The share of nodes that may drain at once, rounded up. 0 powers nothing
                      off.
                    maximum: 100
                    minimum: 0
                    type: integer
                    default: 10
                  maxCyclesPerDay:
                    description: How often one node may be powered off in 24 hours.
                    maximum: 1000
                    minimum: 0
                    type: integer
                    default: 12
                  maxBooting:
                    description: Nodes that may boot at once, which bounds inrush current.
                    maximum: 1000000
                    minimum: 1
                    type: integer
                    default: 10
                  thresholds:
                    description: Switch by the share of powered nodes that have work (Berral's lambda
                      rule), in the policies that support it, instead of by idleAfter.
                    properties:
                      offBelow:
                        description: Power an empty node off when the share is below this.
                        maximum: 1
                        minimum: 0
                        type: number
                        default: 0.3
                      onAbove:
                        description: Power a node on when the share is above this.
                        maximum: 1
                        minimum: 0
                        type: number
                        default: 0.6
                    type: object
                    x-kubernetes-validations:
                    - message: offBelow must be less than onAbove
                      rule: self.offBelow < self.onAbove
                type: object
                default: {}
              prices:
                description: What work is worth, in any currency. Value decides what gives way when power
                  is short.
                properties:
                  cpuHour:
                    description: The worth of one core for an hour.
                    maximum: 1000000000.0
                    minimum: 0
                    type: number
                    default: 0.03
                  memoryGiBHour:
                    description: The worth of one GiB of memory for an hour.
                    maximum: 1000000000.0
                    minimum: 0
                    type: number
                    default: 0.004
                type: object
                default: {}
            type: object
            default: {}
          status:
            description: What the operator last saw and decided.
            properties:
              observedGeneration:
                type: integer
                description: The generation of the spec that is in force.
              conditions:
                description: Ready, ForecastReady, WithinEnvelope, DueDatesMet, Overlapping, PolicyHealthy
                  and TelemetryReady.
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
              powerWatts:
                type: number
                description: The site's present draw, with PUE.
              powerBasis:
                enum:
                - Measured
                - Modelled
                - Mixed
                type: string
                description: Whether powerWatts comes from telemetry, from the nodes' profiles, or from
                  both.
              renewableWatts:
                type: number
                description: 'Present renewable power: measured, else forecast, else 0.'
              envelopeWatts:
                type: number
                description: The most that the site may draw now. Absent without a grid limit.
              greenPercent:
                type: integer
                description: The share of the present draw that does not come from the grid.
              nodes:
                description: The envelope's nodes by power state.
                properties:
                  total:
                    type: integer
                    description: All of them.
                  'on':
                    type: integer
                    description: Powered on.
                  draining:
                    type: integer
                    description: Cordoned, and being emptied before they go off.
                  stopping:
                    type: integer
                    description: Shutting down.
                  'off':
                    type: integer
                    description: Powered off.
                  booting:
                    type: integer
                    description: Powered on, and not yet Ready.
                type: object
              pods:
                description: The pods that the envelope is affecting.
                properties:
                  held:
                    type: integer
                    description: Waiting for power or for their release time.
                  throttled:
                    type: integer
                    description: Running under a lowered CPU limit.
                  atRisk:
                    type: integer
                    description: Expected to miss their due date.
                type: object
              plannedDemand:
                items:
                  description: Power from one time until the next point's.
                  properties:
                    time:
                      description: When this value starts to hold, in RFC 3339 form.
                      format: date-time
                      type: string
                    watts:
                      description: The mean power.
                      maximum: 1000000000000.0
                      minimum: 0
                      type: number
                  required:
                  - time
                  - watts
                  type: object
                maxItems: 96
                type: array
                description: The draw that the plan expects, for a power-side controller to read.
              observation:
                description: What Enforce would do now. Present only in Observe mode.
                properties:
                  nodesOff:
                    type: integer
                    description: Nodes that it would have powered off.
                  podsHeld:
                    type: integer
                    description: Jobs that it would still be holding.
                  podsResized:
                    type: integer
                    description: Pods whose CPU request or limit it would have changed.
                  podsEvicted:
                    type: integer
                    description: Pods that it would have moved or paused.
                  savedWatts:
                    type: number
                    description: How much less the site would draw, by the nodes' profiles.
                type: object
            type: object
