# Day-ahead prices with fees and VAT, a weekly table for the hours that they do not reach yet, and
# the utility's demand-response events (docs/forecasts.md, docs/grid.md).
apiVersion: wattshed.dev/v1alpha1
kind: PowerEnvelope
metadata:
  name: site
spec:
  mode: Observe
  objective: Cost
  timeZone: Europe/Berlin
  grid:
    price:
      sources:
        - name: day-ahead
          energyCharts: {zone: DE-LU}
          feePerKWh: 0.14
          taxPercent: 19
      timeOfUse:
        perKWh: 0.28
        periods:
          - {days: [Mon, Tue, Wed, Thu, Fri], from: "17:00", until: "21:00", perKWh: 0.36}
          - {months: [Apr, May, Jun, Jul, Aug, Sep], from: "11:00", until: "16:00", perKWh: 0.19}
    curtailmentSources:
      - name: utility
        url: https://vtn.example.com/openadr3
        secretRef: {name: utility}   # clientId, clientSecret, and this url under sendTo
        openADR:
          query: {programID: peak-savers}
          levelWatts: [8000, 5000, 2000]
