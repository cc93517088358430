apiVersion: monitoring.coreos.com/v1
kind: PrometheusRule
metadata:
  name: wattshed
  namespace: wattshed-system
  labels:
    app.kubernetes.io/name: wattshed
spec:
  groups:
    - name: wattshed
      rules:
        - alert: WattshedDown
          expr: absent(up{job="wattshed"} == 1)
          for: 5m
          labels: {severity: critical}
          annotations:
            summary: No Wattshed replica answers, so its pods are not placed and no node is woken.
            runbook: docs/monitoring.md#wattsheddown
        - alert: WattshedNoLeader
          expr: max(wattshed_leader) == 0
          for: 2m
          labels: {severity: critical}
          annotations:
            summary: No Wattshed replica leads, so its pods are not placed and no node is woken.
            runbook: docs/monitoring.md#wattshednoleader
        - alert: WattshedInternalErrors
          expr: sum by (step) (increase(wattshed_internal_errors_total[5m])) > 0
          for: 10m
          labels: {severity: warning}
          annotations:
            summary: The step {{ $labels.step }} of Wattshed keeps failing, so its work is not done.
            runbook: docs/monitoring.md#wattshedinternalerrors
        - alert: WattshedEnvelopeExceeded
          expr: max by (envelope) (wattshed_over_envelope_watts) >= 1
          for: 2m
          labels: {severity: critical}
          annotations:
            summary: '{{ $labels.envelope }} draws {{ $value | printf "%.0f" }} W more than it may.'
            runbook: docs/monitoring.md#wattshedenvelopeexceeded
        - alert: WattshedCurtailmentMissed
          expr: >-
            sum by (envelope, outcome)
            (increase(wattshed_curtailments_total{outcome!="Met"}[1h])) > 0
          labels: {severity: warning}
          annotations:
            summary: A curtailment of {{ $labels.envelope }} ended as {{ $labels.outcome }}.
            runbook: docs/monitoring.md#wattshedcurtailmentmissed
        - alert: WattshedPeakRising
          expr: >-
            max by (envelope) (avg_over_time(wattshed_grid_watts[5m]))
            > 1.1 * max by (envelope) (wattshed_month_peak_watts > 0)
            and on (envelope) wattshed_month_demand_charge and on () day_of_month() > 3
          labels: {severity: info}
          annotations:
            summary: '{{ $labels.envelope }} is over the peak that it has paid for by more than 10%.'
            runbook: docs/monitoring.md#wattshedpeakrising
        - alert: WattshedForecastStale
          expr: max by (envelope, series) (wattshed_forecast_stale) == 1
          for: 30m
          labels: {severity: warning}
          annotations:
            summary: The {{ $labels.series }} forecast of {{ $labels.envelope }} is stale.
            runbook: docs/monitoring.md#wattshedforecaststale
        - alert: WattshedDueDateAtRisk
          expr: max by (envelope) (wattshed_due_dates_at_risk) > 0
          for: 5m
          labels: {severity: warning}
          annotations:
            summary: "Jobs in {{ $labels.envelope }} that are expected to be late: {{ $value }}."
            runbook: docs/monitoring.md#wattshedduedateatrisk
        - alert: WattshedBootFailed
          expr: sum by (envelope) (increase(wattshed_node_failures_total{step="boot"}[1h])) > 0
          labels: {severity: warning}
          annotations:
            summary: A node of {{ $labels.envelope }} did not become Ready after being powered on.
            runbook: docs/monitoring.md#wattshedbootfailed
        - alert: WattshedShutdownFailed
          expr: sum by (envelope) (increase(wattshed_node_failures_total{step="shutdown"}[1h])) > 0
          labels: {severity: warning}
          annotations:
            summary: A node of {{ $labels.envelope }} did not power off when it was asked to.
            runbook: docs/monitoring.md#wattshedshutdownfailed
        - alert: WattshedCapFailing
          expr: sum by (envelope) (wattshed_uncappable_nodes) > 0
          for: 15m
          labels: {severity: warning}
          annotations:
            summary: "Nodes of {{ $labels.envelope }} whose power caps fail: {{ $value }}."
            runbook: docs/monitoring.md#wattshedcapfailing
        # Pending for longer than its window, so that one lost call does not fire it.
        - alert: WattshedDriverFailing
          expr: sum by (envelope) (increase(wattshed_node_failures_total{step="driver"}[15m])) > 0
          for: 20m
          labels: {severity: warning}
          annotations:
            summary: Calls to a BMC or power webhook of {{ $labels.envelope }} keep failing.
            runbook: docs/monitoring.md#wattsheddriverfailing
        - alert: WattshedEnvelopeUnhealthy
          expr: >-
            max by (envelope, condition)
            (wattshed_envelope_condition{
            condition=~"Ready|PolicyHealthy|TelemetryHealthy|CurtailmentSourcesReady"}) == 0
          for: 10m
          labels: {severity: warning}
          annotations:
            summary: The condition {{ $labels.condition }} of {{ $labels.envelope }} is false.
            runbook: docs/monitoring.md#wattshedenvelopeunhealthy
