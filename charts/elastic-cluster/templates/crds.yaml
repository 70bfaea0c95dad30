{{- /*
Templates, because Helm never upgrades what is in a chart's crds/. The files carry the annotation
that keeps them through an uninstall, and are copied as they are: their text may hold braces.
*/}}
{{- if .Values.crds.install }}
{{- range list "elasticclusters" "elasticclusterledgers" }}
{{- $path := printf "definitions/%s.yaml" . }}
---
{{ $.Files.Get $path | required (printf "the chart has no %s" $path) }}
{{- end }}
{{- end }}
