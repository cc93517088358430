image:
  repository: wattshed
  tag: "" # default: the chart's appVersion
  pullPolicy: IfNotPresent
imagePullSecrets: []

replicas: 2
extraArgs: [] # more flags for `wattshed run`
extraEnv: [] # such as HTTPS_PROXY, for forecast services
podAnnotations: {}
nodeSelector: {}

# Each of these replaces the value in base/deployment.yaml when it is set.
resources: {}
tolerations: []
affinity: {}
priorityClassName: ""

# Both need the Prometheus Operator's CRDs. Its selectors usually need a label, such as `release`.
serviceMonitor:
  enabled: false
  labels: {}
prometheusRule:
  enabled: false
  labels: {}

# A ConfigMap with the Grafana dashboard, labelled for Grafana's sidecar.
dashboard:
  enabled: false

# A namespace in which Wattshed may run the privileged pods that shut wake-on-LAN nodes down.
wakeOnLAN:
  enabled: false
  # The nodes' broadcast address, such as 192.0.2.255. It adds that namespace too, and in it a relay
  # on a host's network. The profile then says `broadcast: relay.wattshed-shutdown.svc`.
  relayTo: ""

# Lets the Metal3 driver switch BareMetalHosts.
metal3:
  enabled: false

# The admission webhook, without which a WorkloadPolicy only sizes running pods. It is not called
# while there is no policy. docs/safety.md says what it permits.
webhook:
  enabled: true

# Gives the scheduling gate to every new pod that has a wattshed.dev annotation. It needs the
# MutatingAdmissionPolicy API; see docs/workloads.md.
admissionPolicy:
  enabled: false
