{{- $deployment := include "wattshed.file" (list . "base/deployment.yaml") | fromYaml }}
{{- $pod := $deployment.spec.template }}
{{- $container := first $pod.spec.containers }}

{{- $_ := set $deployment.spec "replicas" .Values.replicas }}
{{- with .Values.podAnnotations }}
{{- $_ = set $pod.metadata "annotations" (merge (dict) . $pod.metadata.annotations) }}
{{- end }}
{{- range $field := list "imagePullSecrets" "nodeSelector" "tolerations" "affinity" "priorityClassName" }}
{{- with get $.Values $field }}
{{- $_ = set $pod.spec $field . }}
{{- end }}
{{- end }}

{{- $tag := .Values.image.tag | default .Chart.AppVersion | toString }}
{{- $_ = set $container "image" (printf "%s:%s" .Values.image.repository $tag) }}
{{- $_ = set $container "imagePullPolicy" .Values.image.pullPolicy }}
{{- if not (dig "webhook" "enabled" true .Values.AsMap) }}
{{- $_ = set $container "args" (without $container.args "--webhook-address=:9443") }}
{{- end }}
{{- $_ = set $container "args" (concat $container.args .Values.extraArgs) }}
{{- $_ = set $container "env" (concat $container.env .Values.extraEnv) }}
{{- with .Values.resources }}
{{- $_ = set $container "resources" . }}
{{- end }}
{{ toYaml $deployment }}
