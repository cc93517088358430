apiVersion: v1
kind: Namespace
metadata:
  name: wattshed-system
  labels:
    wattshed.dev/keep: accounts  # so that `kubectl delete -k` can leave it; see docs/install.md
    pod-security.kubernetes.io/enforce: restricted
    pod-security.kubernetes.io/warn: restricted
