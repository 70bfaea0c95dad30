{{- /* Ledgers are left out: they hold checkpoints, and writing one would forge grants. */}}
{{- if .Values.rbac.aggregateToDefaultRoles }}
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: {{ include "elastic-cluster.sharedName" . }}:view
  labels:
    {{- include "elastic-cluster.labels" . | nindent 4 }}
    # Kubernetes passes view on to edit, and edit on to admin.
    rbac.authorization.k8s.io/aggregate-to-view: "true"
rules:
  - apiGroups: [elasticcluster.dev]
    resources: [elasticclusters, elasticclusters/scale]
    verbs: [get, list, watch]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: {{ include "elastic-cluster.sharedName" . }}:edit
  labels:
    {{- include "elastic-cluster.labels" . | nindent 4 }}
    rbac.authorization.k8s.io/aggregate-to-edit: "true"
rules:
  - apiGroups: [elasticcluster.dev]
    resources: [elasticclusters]
    verbs: [create, update, patch, delete, deletecollection]
  - apiGroups: [elasticcluster.dev]
    resources: [elasticclusters/scale]
    verbs: [update, patch]
{{- end }}
