# The same server, switched through its BMC. Create the Secret first:
#   kubectl -n wattshed-system create secret generic bmc --from-literal=username=... --from-file=password=...
apiVersion: wattshed.dev/v1alpha1
kind: NodePowerProfile
metadata:
  name: dl110
spec:
  nodeSelector:
    matchLabels: {model: dl110}
  watts: [94, 156, 307]
  offWatts: 8
  boot: {seconds: 189, watts: 150}
  shutdown: {seconds: 10, watts: 100}
  driver:
    type: Redfish
    secretRef: {name: bmc}
    addresses:
      node-1: https://bmc-1.example
      node-2: https://bmc-2.example
