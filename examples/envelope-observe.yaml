# The first envelope to apply: Wattshed reports what it would do and save, and does none of it.
apiVersion: wattshed.dev/v1alpha1
kind: PowerEnvelope
metadata:
  name: site
spec:
  mode: Observe
  pue: 1.3
