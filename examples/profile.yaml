# What one kind of server draws. It has no driver, so its nodes are never drained or powered off.
apiVersion: wattshed.dev/v1alpha1
kind: NodePowerProfile
metadata:
  name: servers
spec:
  watts: [94, 156, 307] # idle, half load, full load
  offWatts: 8
  boot: {seconds: 189, watts: 150}
  shutdown: {seconds: 10, watts: 100}
