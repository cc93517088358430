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
                - batch-first
                - best-fit-arrival
                - best-fit-due
                - best-fit-size
                - cross-correlation
                - cross-correlation-first
                - cross-correlation-shape
                - dynamic-backfill
                - first-fit
                - first-fit-arrival
                - first-fit-due
                - first-fit-size
                - genetic
                - genetic-due
                - lpn
                - lpt
                - lptpn
                - max-energy
                - ml-backfill
                - random
                - round-robin
                - service-first
                - spread
                - spt
                - thermal
                - wind-aware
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
              timeZone:
                description: The site's, such as Europe/Berlin. Repeating curtailments, the month of the
                  demand charge and the days of the accounts follow it.
                maxLength: 64
                type: string
                default: UTC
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
                  sources:
                    description: Services whose forecasts are added to each other and to `forecast`.
                    items:
                      description: A forecast of solar or wind power from one service.
                      properties:
                        name:
                          description: What the status calls it.
                          maxLength: 63
                          pattern: ^[a-z0-9]([-a-z0-9]*[a-z0-9])?$
                          type: string
                        secretRef:
                          description: A Secret with the `token`, and with the service's address under
                            `sendTo`.
                          properties:
                            name:
                              description: The Secret's name.
                              maxLength: 253
                              pattern: ^[a-z0-9]([-a-z0-9.]*[a-z0-9])?$
                              type: string
                          required: &id002
                          - name
                          type: object
                        url:
                          maxLength: 512
                          pattern: ^https?://[^/?#@\s]+(/[^?#\s]*)?$
                          type: string
                          description: The address of a mirror or proxy, in place of the service's own.
                        refresh:
                          description: How often to fetch. It is stretched as far as the rate limit needs.
                          maxLength: 64
                          pattern: ^(0|([0-9]{1,9}(\.[0-9]{1,9})?(ms|s|m|h|d)){1,5})$
                          type: string
                          default: 30m
                        rateLimit:
                          description: The limit of a paid plan, in place of the free one's.
                          properties:
                            calls:
                              description: The most calls in any period.
                              maximum: 1000
                              minimum: 1
                              type: integer
                            per:
                              description: The period, of 31 days at most.
                              maxLength: 64
                              pattern: ^(0|([0-9]{1,9}(\.[0-9]{1,9})?(ms|s|m|h|d)){1,5})$
                              type: string
                          required: &id003
                          - calls
                          - per
                          type: object
                        scale:
                          description: Multiplies the forecast, such as by the cluster's share of a roof.
                          exclusiveMinimum: true
                          maximum: 1000000.0
                          type: number
                          minimum: 0
                          default: 1
                        forecastSolar:
                          description: Solar power from forecast.solar. A token is optional.
                          properties:
                            latitude:
                              description: Degrees north.
                              maximum: 90
                              minimum: -90
                              type: number
                            longitude:
                              description: Degrees east.
                              maximum: 180
                              minimum: -180
                              type: number
                            panels:
                              description: The panels.
                              properties:
                                peakWatts:
                                  description: Their rated power together.
                                  exclusiveMinimum: true
                                  maximum: 1000000000000.0
                                  type: number
                                  minimum: 0
                                tilt:
                                  description: Degrees from the horizontal.
                                  maximum: 90
                                  minimum: 0
                                  type: number
                                azimuth:
                                  description: 'The compass bearing that they face: 90 is east and 180
                                    is south.'
                                  maximum: 360
                                  minimum: 0
                                  type: number
                              required: &id001
                              - peakWatts
                              - tilt
                              - azimuth
                              type: object
                          required:
                          - latitude
                          - longitude
                          - panels
                          type: object
                        solcast:
                          description: Solar power of a rooftop site at solcast.com. It needs a token.
                          properties:
                            site:
                              description: The site's resource id.
                              maxLength: 64
                              pattern: ^[0-9a-zA-Z-]+$
                              type: string
                            estimate:
                              description: 'Which estimate to plan on: P10 is the cloudy one.'
                              enum:
                              - P10
                              - P50
                              - P90
                              type: string
                              default: P50
                          required:
                          - site
                          type: object
                        openMeteo:
                          description: Solar or wind power, worked out from the weather at open-meteo.com.
                            A token is optional.
                          properties:
                            latitude:
                              description: Degrees north.
                              maximum: 90
                              minimum: -90
                              type: number
                            longitude:
                              description: Degrees east.
                              maximum: 180
                              minimum: -180
                              type: number
                            panels:
                              description: Panels, whose output is modelled with pvlib.
                              properties:
                                peakWatts:
                                  description: Their rated power together.
                                  exclusiveMinimum: true
                                  maximum: 1000000000000.0
                                  type: number
                                  minimum: 0
                                tilt:
                                  description: Degrees from the horizontal.
                                  maximum: 90
                                  minimum: 0
                                  type: number
                                azimuth:
                                  description: 'The compass bearing that they face: 90 is east and 180
                                    is south.'
                                  maximum: 360
                                  minimum: 0
                                  type: number
                              required: *id001
                              type: object
                            turbine:
                              description: A turbine, whose output is read off its curve.
                              properties:
                                hubMetres:
                                  description: The hub's height above the ground.
                                  maximum: 300
                                  minimum: 1
                                  type: number
                                curve:
                                  description: Output by rising wind speed. There is none below the first
                                    point or above the last.
                                  items:
                                    description: A point of a turbine's power curve.
                                    properties:
                                      metresPerSecond:
                                        description: The wind speed at the hub.
                                        maximum: 100
                                        minimum: 0
                                        type: number
                                      watts:
                                        description: The output at that speed.
                                        maximum: 1000000000000.0
                                        minimum: 0
                                        type: number
                                    required:
                                    - metresPerSecond
                                    - watts
                                    type: object
                                  maxItems: 64
                                  minItems: 2
                                  type: array
                              required:
                              - hubMetres
                              - curve
                              type: object
                          required:
                          - latitude
                          - longitude
                          type: object
                          x-kubernetes-validations:
                          - message: give panels or a turbine
                            rule: has(self.panels) || has(self.turbine)
                        file:
                          description: Any file that `wattshed forecast` can read, of 2 MiB at most. A
                            token is optional.
                          properties:
                            url:
                              description: Where it is served. A Secret's `sendTo` is this without the
                                query.
                              maxLength: 2048
                              pattern: ^https?://[^/?#@\s]+([/?][^#\s]*)?$
                              type: string
                            format:
                              enum: &id004
                              - csv
                              - csv.gz
                              - xlsx
                              - xls
                              - epw
                              type: string
                              description: Needed if the address does not end in it, and the file is not
                                plain CSV, JSON or XML.
                            column:
                              maxLength: 256
                              type: string
                              description: The column of values, or a part of its name.
                            where:
                              description: Takes only these rows, each given as COLUMN=VALUE.
                              items:
                                maxLength: 256
                                type: string
                              maxItems: 8
                              type: array
                            unit:
                              maxLength: 256
                              type: string
                              description: The values' unit, such as kW, g/kWh or EUR/MWh, if the file
                                names none.
                            timeZone:
                              maxLength: 64
                              type: string
                              description: The zone of times that name none.
                            timeColumn:
                              maxLength: 256
                              type: string
                              description: The column of times, if there are several.
                            dates:
                              enum: &id005
                              - day-first
                              - month-first
                              type: string
                              description: How to read 01/06.
                            decimal:
                              enum: &id006
                              - .
                              - ','
                              type: string
                              description: The decimal mark, as in 1.234.
                            gaps:
                              enum: &id007
                              - hold
                              - zero
                              type: string
                              description: What a missing value stands for.
                            cumulative:
                              type: boolean
                              description: Whether the values are running totals of energy.
                            periodEnd:
                              description: Whether each time is the end of its period.
                              type: boolean
                              default: false
                          required: &id008
                          - url
                          type: object
                      required:
                      - name
                      type: object
                      x-kubernetes-validations:
                      - message: give exactly one of forecastSolar, solcast, openMeteo, file
                        rule: '[has(self.forecastSolar), has(self.solcast), has(self.openMeteo), has(self.file)].exists_one(x,
                          x)'
                      - message: a file's address goes in file.url alone
                        rule: '!(has(self.file) && has(self.url))'
                    maxItems: 8
                    type: array
                    x-kubernetes-list-map-keys:
                    - name
                    x-kubernetes-list-type: map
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
                  curtailments:
                    description: Lower limits for a while, once or on set days.
                    items:
                      description: A lower grid limit for a while. Where several overlap, the lowest limit
                        holds.
                      properties:
                        name:
                          description: What the status, Events and metrics call it.
                          maxLength: 63
                          pattern: ^[A-Za-z0-9]([-A-Za-z0-9_.]*[A-Za-z0-9])?$
                          type: string
                        from:
                          description: When the draw must be under the limit, in RFC 3339 form.
                          format: date-time
                          type: string
                        until:
                          description: When it ends. Load then returns in steps.
                          format: date-time
                          type: string
                        limitWatts:
                          description: The most that the site may draw from the grid meanwhile.
                          maximum: 1000000000000.0
                          minimum: 0
                          type: number
                        repeatOn:
                          items:
                            enum:
                            - Mon
                            - Tue
                            - Wed
                            - Thu
                            - Fri
                            - Sat
                            - Sun
                            type: string
                          maxItems: 7
                          minItems: 1
                          type: array
                          description: 'The days on which it begins, from the day of `from` on, at the
                            same times by the clock of spec.timeZone. Absent: it happens once.'
                        repeatUntil:
                          format: date-time
                          type: string
                          description: 'No repeat begins after this. Absent: it repeats for good.'
                        evictBelowPriority:
                          exclusiveMaximum: true
                          minimum: -2147483648
                          type: integer
                          description: 'As a last resort, jobs of a lower priority than this are evicted
                            although they are not interruptible, and start again afterwards. Absent: none
                            is.'
                          maximum: 2147483648
                      required:
                      - name
                      - from
                      - until
                      - limitWatts
                      type: object
                      x-kubernetes-validations:
                      - message: until must be after from
                        rule: self.until > self.from
                      - message: a window that repeats must last a day at most
                        rule: '!has(self.repeatOn) || self.until - self.from <= duration(''24h'')'
                      - message: repeatUntil needs repeatOn
                        rule: has(self.repeatOn) || !has(self.repeatUntil)
                    maxItems: 100
                    type: array
                    x-kubernetes-list-map-keys:
                    - name
                    x-kubernetes-list-type: map
                  curtailmentSources:
                    description: Utilities' servers whose events are added to `curtailments`.
                    items:
                      description: A utility's server, whose events become curtailments.
                      properties:
                        name:
                          description: What the status calls it.
                          maxLength: 63
                          pattern: ^[a-z0-9]([-a-z0-9]*[a-z0-9])?$
                          type: string
                        secretRef:
                          description: A Secret with `clientId` and `clientSecret`, and with this url
                            under `sendTo`. It may also have a `scope`, and a `tokenUrl` if that is not
                            /auth/token.
                          properties:
                            name:
                              description: The Secret's name.
                              maxLength: 253
                              pattern: ^[a-z0-9]([-a-z0-9.]*[a-z0-9])?$
                              type: string
                          required: *id002
                          type: object
                        url:
                          description: Its address, without /events.
                          maxLength: 512
                          pattern: ^https?://[^/?#@\s]+(/[^?#\s]*)?$
                          type: string
                        refresh:
                          description: How often to poll, and so how long an unannounced event may go
                            unnoticed.
                          maxLength: 64
                          pattern: ^(0|([0-9]{1,9}(\.[0-9]{1,9})?(ms|s|m|h|d)){1,5})$
                          type: string
                          default: 30s
                        rateLimit:
                          description: The limit of a paid plan, in place of the free one's.
                          properties:
                            calls:
                              description: The most calls in any period.
                              maximum: 1000
                              minimum: 1
                              type: integer
                            per:
                              description: The period, of 31 days at most.
                              maxLength: 64
                              pattern: ^(0|([0-9]{1,9}(\.[0-9]{1,9})?(ms|s|m|h|d)){1,5})$
                              type: string
                          required: *id003
                          type: object
                        scale:
                          description: Multiplies each limit, such as by the cluster's share of the site.
                          exclusiveMinimum: true
                          maximum: 1000000.0
                          type: number
                          minimum: 0
                          default: 1
                        openADR:
                          description: An OpenADR 3 server (VTN). Its events with IMPORT_CAPACITY_LIMIT
                            or SIMPLE are followed.
                          properties:
                            query:
                              additionalProperties:
                                maxLength: 256
                                type: string
                              description: 'Chooses among its events, such as by programID. Absent: all
                                that it lists.'
                              maxProperties: 8
                              type: object
                            levelWatts:
                              description: The limits that the SIMPLE levels 1, 2 and 3 stand for.
                              items:
                                maximum: 1000000000000.0
                                minimum: 0
                                type: number
                              maxItems: 3
                              type: array
                          type: object
                        evictBelowPriority:
                          exclusiveMaximum: true
                          minimum: -2147483648
                          type: integer
                          description: As in grid.curtailments.
                          maximum: 2147483648
                      required:
                      - name
                      - url
                      - openADR
                      type: object
                    maxItems: 2
                    type: array
                    x-kubernetes-list-map-keys:
                    - name
                    x-kubernetes-list-type: map
                  demandCharge:
                    description: A charge on the month's highest mean grid draw of a quarter hour.
                    properties:
                      perKW:
                        description: The price of each kW of that peak, in the currency of grid.price.
                        maximum: 1000000000.0
                        minimum: 0
                        type: number
                    required:
                    - perKW
                    type: object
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
                      sources:
                        description: Used where `forecast` says nothing; the first that covers a time
                          counts.
                        items:
                          description: A forecast of carbon intensity from one service.
                          properties:
                            name:
                              description: What the status calls it.
                              maxLength: 63
                              pattern: ^[a-z0-9]([-a-z0-9]*[a-z0-9])?$
                              type: string
                            secretRef:
                              description: A Secret with the `token`, and with the service's address under
                                `sendTo`.
                              properties:
                                name:
                                  description: The Secret's name.
                                  maxLength: 253
                                  pattern: ^[a-z0-9]([-a-z0-9.]*[a-z0-9])?$
                                  type: string
                              required: *id002
                              type: object
                            url:
                              maxLength: 512
                              pattern: ^https?://[^/?#@\s]+(/[^?#\s]*)?$
                              type: string
                              description: The address of a mirror or proxy, in place of the service's
                                own.
                            refresh:
                              description: How often to fetch. It is stretched as far as the rate limit
                                needs.
                              maxLength: 64
                              pattern: ^(0|([0-9]{1,9}(\.[0-9]{1,9})?(ms|s|m|h|d)){1,5})$
                              type: string
                              default: 30m
                            rateLimit:
                              description: The limit of a paid plan, in place of the free one's.
                              properties:
                                calls:
                                  description: The most calls in any period.
                                  maximum: 1000
                                  minimum: 1
                                  type: integer
                                per:
                                  description: The period, of 31 days at most.
                                  maxLength: 64
                                  pattern: ^(0|([0-9]{1,9}(\.[0-9]{1,9})?(ms|s|m|h|d)){1,5})$
                                  type: string
                              required: *id003
                              type: object
                            scale:
                              description: Multiplies the forecast, such as by the cluster's share of
                                a roof.
                              exclusiveMinimum: true
                              maximum: 1000000.0
                              type: number
                              minimum: 0
                              default: 1
                            carbonIntensityUk:
                              description: Great Britain's carbon intensity from carbonintensity.org.uk.
                              properties:
                                postcode:
                                  pattern: ^[A-Za-z]{1,2}[0-9][A-Za-z0-9]?$
                                  type: string
                                  description: The first half of a postcode, such as RG10, for that region.
                                    By default the nation.
                              type: object
                            electricityMaps:
                              description: A zone's carbon intensity from electricitymaps.com. It needs
                                a token.
                              properties:
                                zone:
                                  description: The zone, such as DE or US-CAL-CISO.
                                  maxLength: 32
                                  pattern: ^[A-Za-z0-9-]+$
                                  type: string
                              required:
                              - zone
                              type: object
                            file:
                              description: Any file that `wattshed forecast` can read, of 2 MiB at most.
                                A token is optional.
                              properties:
                                url:
                                  description: Where it is served. A Secret's `sendTo` is this without
                                    the query.
                                  maxLength: 2048
                                  pattern: ^https?://[^/?#@\s]+([/?][^#\s]*)?$
                                  type: string
                                format:
                                  enum: *id004
                                  type: string
                                  description: Needed if the address does not end in it, and the file
                                    is not plain CSV, JSON or XML.
                                column:
                                  maxLength: 256
                                  type: string
                                  description: The column of values, or a part of its name.
                                where:
                                  description: Takes only these rows, each given as COLUMN=VALUE.
                                  items:
                                    maxLength: 256
                                    type: string
                                  maxItems: 8
                                  type: array
                                unit:
                                  maxLength: 256
                                  type: string
                                  description: The values' unit, such as kW, g/kWh or EUR/MWh, if the
                                    file names none.
                                timeZone:
                                  maxLength: 64
                                  type: string
                                  description: The zone of times that name none.
                                timeColumn:
                                  maxLength: 256
                                  type: string
                                  description: The column of times, if there are several.
                                dates:
                                  enum: *id005
                                  type: string
                                  description: How to read 01/06.
                                decimal:
                                  enum: *id006
                                  type: string
                                  description: The decimal mark, as in 1.234.
                                gaps:
                                  enum: *id007
                                  type: string
                                  description: What a missing value stands for.
                                cumulative:
                                  type: boolean
                                  description: Whether the values are running totals of energy.
                                periodEnd:
                                  description: Whether each time is the end of its period.
                                  type: boolean
                                  default: false
                              required: *id008
                              type: object
                          required:
                          - name
                          type: object
                          x-kubernetes-validations:
                          - message: give exactly one of carbonIntensityUk, electricityMaps, file
                            rule: '[has(self.carbonIntensityUk), has(self.electricityMaps), has(self.file)].exists_one(x,
                              x)'
                          - message: a file's address goes in file.url alone
                            rule: '!(has(self.file) && has(self.url))'
                        maxItems: 2
                        type: array
                        x-kubernetes-list-map-keys:
                        - name
                        x-kubernetes-list-type: map
                    type: object
                  price:
                    description: The price of grid energy.
                    properties:
                      currency:
                        pattern: ^[A-Z]{3}$
                        type: string
                        description: Such as EUR, for `wattshed report`, which adds up no costs in different
                          currencies.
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
                      sources:
                        description: Used where `forecast` says nothing; the first that covers a time
                          counts.
                        items:
                          description: Prices from one service. A kWh costs (price * scale + feePerKWh)
                            * (1 + taxPercent / 100).
                          properties:
                            name:
                              description: What the status calls it.
                              maxLength: 63
                              pattern: ^[a-z0-9]([-a-z0-9]*[a-z0-9])?$
                              type: string
                            secretRef:
                              description: A Secret with the `token`, and with the service's address under
                                `sendTo`.
                              properties:
                                name:
                                  description: The Secret's name.
                                  maxLength: 253
                                  pattern: ^[a-z0-9]([-a-z0-9.]*[a-z0-9])?$
                                  type: string
                              required: *id002
                              type: object
                            url:
                              maxLength: 512
                              pattern: ^https?://[^/?#@\s]+(/[^?#\s]*)?$
                              type: string
                              description: The address of a mirror or proxy, in place of the service's
                                own.
                            refresh:
                              description: How often to fetch. It is stretched as far as the rate limit
                                needs.
                              maxLength: 64
                              pattern: ^(0|([0-9]{1,9}(\.[0-9]{1,9})?(ms|s|m|h|d)){1,5})$
                              type: string
                              default: 30m
                            rateLimit:
                              description: The limit of a paid plan, in place of the free one's.
                              properties:
                                calls:
                                  description: The most calls in any period.
                                  maximum: 1000
                                  minimum: 1
                                  type: integer
                                per:
                                  description: The period, of 31 days at most.
                                  maxLength: 64
                                  pattern: ^(0|([0-9]{1,9}(\.[0-9]{1,9})?(ms|s|m|h|d)){1,5})$
                                  type: string
                              required: *id003
                              type: object
                            scale:
                              description: Multiplies the service's price, such as by an exchange rate.
                              exclusiveMinimum: true
                              maximum: 1000000.0
                              type: number
                              minimum: 0
                              default: 1
                            energyCharts:
                              description: A European bidding zone's day-ahead prices in euros, from energy-charts.info.
                              properties:
                                zone:
                                  description: The bidding zone, such as DE-LU, NL or DK1.
                                  maxLength: 32
                                  pattern: ^[A-Za-z0-9-]+$
                                  type: string
                              required:
                              - zone
                              type: object
                            entsoe:
                              description: A European bidding zone's day-ahead prices from ENTSO-E. It
                                needs a token.
                              properties:
                                area:
                                  description: The zone's EIC code, such as 10YNL----------L.
                                  pattern: ^[0-9A-Z-]{16}$
                                  type: string
                              required:
                              - area
                              type: object
                            octopusAgile:
                              description: Great Britain's half-hourly Agile tariff from octopus.energy,
                                in pounds before VAT.
                              properties:
                                product:
                                  description: The product's code, such as AGILE-24-10-01.
                                  maxLength: 64
                                  pattern: ^[A-Z0-9-]+$
                                  type: string
                                region:
                                  description: The letter at the end of the tariff's code, such as C for
                                    London.
                                  pattern: ^[A-P]$
                                  type: string
                              required:
                              - product
                              - region
                              type: object
                            file:
                              description: Any file that `wattshed forecast` can read, of 2 MiB at most.
                                A token is optional.
                              properties:
                                url:
                                  description: Where it is served. A Secret's `sendTo` is this without
                                    the query.
                                  maxLength: 2048
                                  pattern: ^https?://[^/?#@\s]+([/?][^#\s]*)?$
                                  type: string
                                format:
                                  enum: *id004
                                  type: string
                                  description: Needed if the address does not end in it, and the file
                                    is not plain CSV, JSON or XML.
                                column:
                                  maxLength: 256
                                  type: string
                                  description: The column of values, or a part of its name.
                                where:
                                  description: Takes only these rows, each given as COLUMN=VALUE.
                                  items:
                                    maxLength: 256
                                    type: string
                                  maxItems: 8
                                  type: array
                                unit:
                                  maxLength: 256
                                  type: string
                                  description: The values' unit, such as kW, g/kWh or EUR/MWh, if the
                                    file names none.
                                timeZone:
                                  maxLength: 64
                                  type: string
                                  description: The zone of times that name none.
                                timeColumn:
                                  maxLength: 256
                                  type: string
                                  description: The column of times, if there are several.
                                dates:
                                  enum: *id005
                                  type: string
                                  description: How to read 01/06.
                                decimal:
                                  enum: *id006
                                  type: string
                                  description: The decimal mark, as in 1.234.
                                gaps:
                                  enum: *id007
                                  type: string
                                  description: What a missing value stands for.
                                cumulative:
                                  type: boolean
                                  description: Whether the values are running totals of energy.
                                periodEnd:
                                  description: Whether each time is the end of its period.
                                  type: boolean
                                  default: false
                              required: *id008
                              type: object
                            feePerKWh:
                              description: What the supplier, the network and levies add to each kWh,
                                before tax.
                              maximum: 1000000000.0
                              minimum: -1000000000.0
                              type: number
                              default: 0
                            taxPercent:
                              description: The tax on the price and the fee, such as VAT.
                              maximum: 1000
                              minimum: 0
                              type: number
                              default: 0
                          required:
                          - name
                          type: object
                          x-kubernetes-validations:
                          - message: give exactly one of energyCharts, entsoe, octopusAgile, file
                            rule: '[has(self.energyCharts), has(self.entsoe), has(self.octopusAgile),
                              has(self.file)].exists_one(x, x)'
                          - message: a file's address goes in file.url alone
                            rule: '!(has(self.file) && has(self.url))'
                        maxItems: 4
                        type: array
                        x-kubernetes-list-map-keys:
                        - name
                        x-kubernetes-list-type: map
                      timeOfUse:
                        description: Used where neither `forecast` nor a source says anything.
                        properties:
                          timeZone:
                            maxLength: 64
                            type: string
                            description: 'Whose clock the periods follow. Absent: spec.timeZone.'
                          perKWh:
                            description: The price of a kWh outside every period.
                            maximum: 1000000000.0
                            minimum: -1000000000.0
                            type: number
                          periods:
                            description: Where several overlap, the first counts.
                            items:
                              description: Hours that have a price of their own.
                              properties:
                                days:
                                  items:
                                    enum:
                                    - Mon
                                    - Tue
                                    - Wed
                                    - Thu
                                    - Fri
                                    - Sat
                                    - Sun
                                    type: string
                                  maxItems: 7
                                  minItems: 1
                                  type: array
                                  description: 'The days on which it begins. Absent: every day.'
                                months:
                                  items:
                                    enum:
                                    - Jan
                                    - Feb
                                    - Mar
                                    - Apr
                                    - May
                                    - Jun
                                    - Jul
                                    - Aug
                                    - Sep
                                    - Oct
                                    - Nov
                                    - Dec
                                    type: string
                                  maxItems: 12
                                  minItems: 1
                                  type: array
                                  description: 'The months in which it begins. Absent: all year.'
                                dates:
                                  items:
                                    pattern: ^([0-9]{4}-)?(0[1-9]|1[0-2])-(0[1-9]|[12][0-9]|3[01])$
                                    type: string
                                  maxItems: 100
                                  minItems: 1
                                  type: array
                                  description: 'For holidays: the dates on which it begins, as 2027-03-26,
                                    or as 12-25 for every year.'
                                from:
                                  description: When it begins, by the clock on the wall.
                                  pattern: ^(([01]?[0-9]|2[0-3]):[0-5][0-9]|24:00)$
                                  type: string
                                  default: 00:00
                                until:
                                  description: When it ends. A time that is not after `from` is on the
                                    next day.
                                  pattern: ^(([01]?[0-9]|2[0-3]):[0-5][0-9]|24:00)$
                                  type: string
                                  default: '24:00'
                                perKWh:
                                  description: The price of a kWh meanwhile.
                                  maximum: 1000000000.0
                                  minimum: -1000000000.0
                                  type: number
                              required:
                              - perKWh
                              type: object
                            maxItems: 100
                            type: array
                        required:
                        - perKWh
                        type: object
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
                  maxOff:
                    description: 'A node that has been off for this long is woken for a while, so that
                      its certificates are renewed and a dead BMC is found before it is needed. 0: never.'
                    maxLength: 64
                    pattern: ^(0|([0-9]{1,9}(\.[0-9]{1,9})?(ms|s|m|h|d)){1,5})$
                    type: string
                    default: 168h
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
              thermal:
                description: What heat counts for. It has no effect without temperature sensors.
                properties:
                  maxCelsius:
                    maximum: 125
                    minimum: 30
                    type: number
                    description: A ceiling on each node's hottest CPU or GPU, under every policy. A node
                      that would pass it takes no more pods, and one that has passed it has its consenting
                      pods throttled.
                  nodeCost:
                    description: 'For the thermal policy: the degrees that keeping an average node on
                      is worth.'
                    exclusiveMinimum: true
                    maximum: 1000000.0
                    type: number
                    minimum: 0
                    default: 80.0
                  switchCost:
                    description: 'For the thermal policy: the degrees that powering an average node on
                      or off is worth.'
                    maximum: 1000000.0
                    minimum: 0
                    type: number
                    default: 20.0
                type: object
                x-kubernetes-validations:
                - message: switchCost must be less than nodeCost
                  rule: '!has(self.nodeCost) || double(self.switchCost) < double(self.nodeCost)'
                default: {}
              telemetry:
                description: Measurements. What is not measured is taken from requests, profiles and the
                  forecast.
                properties:
                  metricsApi:
                    description: Read pods' CPU use from the metrics.k8s.io API, if the cluster has it.
                    type: boolean
                    default: true
                  prometheus:
                    description: Queries for pod use, watts, battery charge and temperatures.
                    properties:
                      url:
                        description: The server's address, without /api/v1.
                        maxLength: 512
                        pattern: ^https?://[^/?#@\s]+(/[^?#\s]*)?$
                        type: string
                      secretRef:
                        description: A Secret with a bearer `token` or a `ca.crt`, and with this url under
                          `sendTo`.
                        properties:
                          name:
                            description: The Secret's name.
                            maxLength: 253
                            pattern: ^[a-z0-9]([-a-z0-9.]*[a-z0-9])?$
                            type: string
                        required: *id002
                        type: object
                      interval:
                        description: How often pods and nodes are queried. Renewable power and battery
                          are queried every 2 s.
                        maxLength: 64
                        pattern: ^(0|([0-9]{1,9}(\.[0-9]{1,9})?(ms|s|m|h|d)){1,5})$
                        type: string
                        default: 30s
                      maxAge:
                        description: Older samples are not used. Set it to several scrape intervals.
                        maxLength: 64
                        pattern: ^(0|([0-9]{1,9}(\.[0-9]{1,9})?(ms|s|m|h|d)){1,5})$
                        type: string
                        default: 2m
                      podCpu:
                        description: Cores in use by each pod. Its history also starts off the learned
                          models.
                        properties:
                          preset:
                            type: string
                            description: The exporter whose metrics to use.
                            enum:
                            - CAdvisor
                          query:
                            maxLength: 4096
                            minLength: 1
                            type: string
                            description: PromQL of your own, in place of a preset.
                        type: object
                        x-kubernetes-validations:
                        - message: give a preset or a query
                          rule: has(self.preset) != has(self.query)
                      nodeWatts:
                        description: Each node's whole draw, which replaces the figure from its profile.
                        properties:
                          preset:
                            enum:
                            - Kepler
                            - KeplerLegacy
                            - IpmiExporter
                            type: string
                            description: The exporter whose metrics to use. KeplerLegacy is for Kepler
                              before 0.10.
                          query:
                            maxLength: 4096
                            minLength: 1
                            type: string
                            description: PromQL of your own, in place of a preset.
                          nodeLabel:
                            maxLength: 128
                            pattern: ^[a-zA-Z_][a-zA-Z0-9_]*$
                            type: string
                            description: The label that holds the node's name. By default the usual ones
                              are tried.
                        type: object
                        x-kubernetes-validations:
                        - message: give a preset or a query
                          rule: has(self.preset) != has(self.query)
                      renewableWatts:
                        description: Renewable power right now, which replaces the forecast for the present.
                        properties:
                          query:
                            description: PromQL that gives exactly one series.
                            maxLength: 4096
                            minLength: 1
                            type: string
                        required: &id009
                        - query
                        type: object
                      batteryWattHours:
                        description: The battery's charge, including its reserve.
                        properties:
                          query:
                            description: PromQL that gives exactly one series.
                            maxLength: 4096
                            minLength: 1
                            type: string
                        required: *id009
                        type: object
                      inletCelsius:
                        description: The temperature of the air that enters each node.
                        properties:
                          preset:
                            type: string
                            description: The exporter whose metrics to use.
                            enum:
                            - IpmiExporter
                          query:
                            maxLength: 4096
                            minLength: 1
                            type: string
                            description: PromQL of your own, in place of a preset.
                          nodeLabel:
                            maxLength: 128
                            pattern: ^[a-zA-Z_][a-zA-Z0-9_]*$
                            type: string
                            description: The label that holds the node's name. By default the usual ones
                              are tried.
                        type: object
                        x-kubernetes-validations:
                        - message: give a preset or a query
                          rule: has(self.preset) != has(self.query)
                      cpuCelsius:
                        description: The temperature of each node's hottest CPU.
                        properties:
                          preset:
                            enum:
                            - NodeExporter
                            - IpmiExporter
                            type: string
                            description: The exporter whose metrics to use.
                          query:
                            maxLength: 4096
                            minLength: 1
                            type: string
                            description: PromQL of your own, in place of a preset.
                          nodeLabel:
                            maxLength: 128
                            pattern: ^[a-zA-Z_][a-zA-Z0-9_]*$
                            type: string
                            description: The label that holds the node's name. By default the usual ones
                              are tried.
                        type: object
                        x-kubernetes-validations:
                        - message: give a preset or a query
                          rule: has(self.preset) != has(self.query)
                      gpuCelsius:
                        description: The temperature of each node's hottest GPU.
                        properties:
                          preset:
                            enum: &id010
                            - Dcgm
                            - NodeExporter
                            type: string
                            description: 'The exporter whose metrics to use: Dcgm for NVIDIA, NodeExporter
                              for AMD.'
                          query:
                            maxLength: 4096
                            minLength: 1
                            type: string
                            description: PromQL of your own, in place of a preset.
                          nodeLabel:
                            maxLength: 128
                            pattern: ^[a-zA-Z_][a-zA-Z0-9_]*$
                            type: string
                            description: The label that holds the node's name. By default the usual ones
                              are tried.
                        type: object
                        x-kubernetes-validations: &id011
                        - message: give a preset or a query
                          rule: has(self.preset) != has(self.query)
                      gpuWatts:
                        description: The draw of each node's GPUs together.
                        properties:
                          preset:
                            enum: *id010
                            type: string
                            description: 'The exporter whose metrics to use: Dcgm for NVIDIA, NodeExporter
                              for AMD.'
                          query:
                            maxLength: 4096
                            minLength: 1
                            type: string
                            description: PromQL of your own, in place of a preset.
                          nodeLabel:
                            maxLength: 128
                            pattern: ^[a-zA-Z_][a-zA-Z0-9_]*$
                            type: string
                            description: The label that holds the node's name. By default the usual ones
                              are tried.
                        type: object
                        x-kubernetes-validations: *id011
                    required:
                    - url
                    type: object
                type: object
                default: {}
            type: object
            x-kubernetes-validations:
            - message: timeZone must be a time zone, such as Europe/Berlin
              rule: '!has(self.timeZone) || timestamp(''2000-01-01T00:00:00Z'').getHours(self.timeZone)
                >= 0'
            default: {}
          status:
            description: What the operator last saw and decided.
            properties:
              observedGeneration:
                type: integer
                description: The generation of the spec that is in force.
              conditions:
                description: Ready, ForecastReady, WithinEnvelope, DueDatesMet, NeededNodesOn, Overlapping,
                  PolicyHealthy, TelemetryHealthy, CurtailmentSourcesReady if it has any, and with a temperature
                  ceiling WithinTemperature.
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
                    description: How much less the site would draw with those nodes off, by their profiles.
                  nodesNeedingDrivers:
                    type: integer
                    description: Those of nodesOff whose NodePowerProfile has no driver yet.
                  wattsNeedingDrivers:
                    type: number
                    description: The part of savedWatts that drivers for those nodes would bring.
                  podsAssumed:
                    type: integer
                    description: 'Those of podsHeld and podsResized that have not opted in. While there
                      is no WorkloadPolicy, one with `due: 12h` and `minCpuPercent: 25` is assumed outside
                      the system''s namespaces.'
                type: object
              curtailments:
                items:
                  description: One window of a curtailment, and how the site has kept to it.
                  properties:
                    name:
                      description: The curtailment's name.
                      type: string
                    from:
                      description: When it begins.
                      format: date-time
                      type: string
                    until:
                      description: When it ends, or was cancelled.
                      format: date-time
                      type: string
                    limitWatts:
                      description: The most that the site may draw from the grid.
                      type: number
                    announcedAt:
                      description: When the operator first listed it. It is judged from then on at the
                        earliest.
                      format: date-time
                      type: string
                    outcome:
                      description: Met if the draw was over the limit for no more than 10 s and 1% of
                        the time. Unknown if that and the time in which it was not known come to over
                        10 s and a tenth of the time.
                      enum:
                      - Pending
                      - Active
                      - Met
                      - Missed
                      - Unknown
                      type: string
                    peakWatts:
                      type: number
                      description: The highest grid draw in it.
                    overWh:
                      type: number
                      description: The energy above the limit.
                    overSeconds:
                      type: number
                      description: The time above the limit.
                    seenSeconds:
                      type: number
                      description: The time that these figures cover.
                    basis:
                      enum:
                      - Measured
                      - Modelled
                      - Mixed
                      type: string
                      description: Whether they come from telemetry, from the nodes' profiles, or from
                        both.
                  required:
                  - name
                  - from
                  - until
                  - limitWatts
                  - announcedAt
                  - outcome
                  type: object
                type: array
                description: The last 32 windows, those under way, and the next of each curtailment, by
                  their start.
              peak:
                description: This month's highest mean grid draw of a quarter hour.
                properties:
                  watts:
                    description: That mean.
                    type: number
                  at:
                    description: When the quarter hour began.
                    format: date-time
                    type: string
                  basis:
                    description: Whether it comes from telemetry, from the nodes' profiles, or from both.
                    enum:
                    - Measured
                    - Modelled
                    - Mixed
                    type: string
                required:
                - watts
                - at
                - basis
                type: object
            type: object
