apiVersion: v1
kind: ServiceAccount
metadata:
  {{- include "elastic-cluster.metadata" . | nindent 2 }}
