# kind's nodes cannot be switched, so this driver leaves a node running and cordoned,
# and Wattshed counts it as off.
apiVersion: wattshed.dev/v1alpha1
kind: NodePowerProfile
metadata:
  name: kind
spec:
  watts: [94, 156, 307]
  offWatts: 8
  boot: {seconds: 5, watts: 150}
  shutdown: {seconds: 2, watts: 100}
  driver: {type: Simulated}
