{{- if gt (int .Values.replicaCount) 1 }}
apiVersion: policy/v1
kind: PodDisruptionBudget
metadata:
  {{- include "elastic-cluster.metadata" . | nindent 2 }}
spec:
  maxUnavailable: 1
  # A broken replica protects nothing, and must not hold up a drain.
  unhealthyPodEvictionPolicy: AlwaysAllow
  selector:
    matchLabels:
      {{- include "elastic-cluster.selectorLabels" . | nindent 6 }}
{{- end }}
