# Shifts and sizes the work in every namespace labelled team=genomics, with no edit to it.
apiVersion: wattshed.dev/v1alpha1
kind: WorkloadPolicy
metadata:
  name: genomics
spec:
  namespaceSelector:
    matchLabels: {team: genomics}
  defaults:
    due: 12h # each job must have finished this long after it was made
    duration: 30m # leave it out to go by earlier runs
    minCpuPercent: 25 # any pod may be sized or slowed, down to this share of its request
  allowOverLimit: false # run-now ends a wait, but does not pass the grid limit
