{{/* The operator finds its own replicas by the first of these. */}}
{{- define "elastic-cluster.selectorLabels" -}}
app.kubernetes.io/name: elastic-cluster
app.kubernetes.io/instance: {{ .Release.Name | quote }}
{{- end }}

{{- define "elastic-cluster.labels" -}}
{{ include "elastic-cluster.selectorLabels" . }}
app.kubernetes.io/version: {{ .Chart.AppVersion | quote }}
app.kubernetes.io/managed-by: {{ .Release.Service }}
{{- end }}

{{/* For the objects in the release's namespace, whose name the operator and the agents rely on. */}}
{{- define "elastic-cluster.metadata" -}}
name: elastic-cluster
namespace: {{ .Release.Namespace | quote }}
labels:
  {{- include "elastic-cluster.labels" . | nindent 2 }}
{{- end }}

{{/* For the objects outside it, where two releases must not collide. */}}
{{- define "elastic-cluster.sharedName" -}}
elastic-cluster:{{ .Release.Namespace }}
{{- end }}

{{- define "elastic-cluster.subject" -}}
kind: ServiceAccount
name: elastic-cluster
namespace: {{ .Release.Namespace | quote }}
{{- end }}
