{{ include "wattshed.file" (list . "base/rbac.yaml") }}
---
{{ include "wattshed.file" (list . "base/service.yaml") }}
---
{{ include "wattshed.file" (list . "base/view.yaml") }}
{{- if dig "webhook" "enabled" true .Values.AsMap }}
---
{{ include "wattshed.file" (list . "base/webhook.yaml") }}
{{- end }}
