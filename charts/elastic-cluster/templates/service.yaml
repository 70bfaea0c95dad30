apiVersion: v1
kind: Service
metadata:
  {{- include "elastic-cluster.metadata" . | nindent 2 }}
spec:
  selector:
    {{- include "elastic-cluster.selectorLabels" . | nindent 4 }}
  ports:
    - name: https
      port: 8443
      targetPort: https
    - name: health
      port: 8080
      targetPort: health
