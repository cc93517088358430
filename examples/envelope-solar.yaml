# Solar panels, a battery and a weak grid connection. Put in today's forecast with
# `wattshed forecast apply`, or name a forecast service (docs/forecasts.md).
apiVersion: wattshed.dev/v1alpha1
kind: PowerEnvelope
metadata:
  name: site
spec:
  mode: Enforce
  renewable:
    forecast:
      - {time: "2027-06-01T00:00:00Z", watts: 0}
      - {time: "2027-06-01T06:00:00Z", watts: 300}
      - {time: "2027-06-01T09:00:00Z", watts: 2400}
      - {time: "2027-06-01T15:00:00Z", watts: 900}
      - {time: "2027-06-01T19:00:00Z", watts: 0}
  grid:
    limitWatts: 1500
  battery: {capacityWh: 5000, maxWatts: 2000, efficiency: 0.9, reserveWh: 500}
  pue: 1.3
  nodePower: {minOn: 2, spare: 1, idleAfter: 10m}
