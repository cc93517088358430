{{/* The chart renders the same files that kustomize applies, so the two cannot drift apart. */}}
{{- define "wattshed.file" -}}
{{- $root := index . 0 -}}
{{- $text := $root.Files.Get (index . 1) | required (printf "the chart lacks %s" (index . 1)) -}}
{{- $text | replace "wattshed-system" (quote $root.Release.Namespace) -}}
{{- end -}}

{{- define "wattshed.labelled" -}}
{{- $object := include "wattshed.file" . | fromYaml -}}
{{- mergeOverwrite $object (dict "metadata" (dict "labels" (index . 2))) | toYaml -}}
{{- end -}}
