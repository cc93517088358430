{{- if .Values.serviceMonitor.enabled }}
---
{{ include "wattshed.labelled" (list . "monitoring/servicemonitor.yaml" .Values.serviceMonitor.labels) }}
{{- end }}
{{- if .Values.prometheusRule.enabled }}
---
{{ include "wattshed.labelled" (list . "monitoring/prometheusrule.yaml" .Values.prometheusRule.labels) }}
{{- end }}
{{- if .Values.dashboard.enabled }}
---
apiVersion: v1
kind: ConfigMap
metadata:
  name: wattshed-dashboard
  namespace: {{ quote .Release.Namespace }}
  labels:
    grafana_dashboard: "1"
data:
  wattshed.json: {{ .Files.Get "monitoring/dashboard.json" | toJson }}
{{- end }}
{{- if or .Values.wakeOnLAN.enabled .Values.wakeOnLAN.relayTo }}
---
{{ include "wattshed.file" (list . "wake-on-lan/shutdown.yaml") }}
{{- end }}
{{- if (.Values.metal3).enabled }}
---
{{ include "wattshed.file" (list . "metal3/rbac.yaml") }}
{{- end }}
{{- if .Values.admissionPolicy.enabled }}
{{- $policy := include "wattshed.file" (list . "admission/policy.yaml") }}
{{- if .Capabilities.APIVersions.Has "admissionregistration.k8s.io/v1/MutatingAdmissionPolicy" }}
{{- $policy = $policy | replace "admissionregistration.k8s.io/v1beta1" "admissionregistration.k8s.io/v1" }}
{{- end }}
---
{{ $policy }}
{{- end }}
