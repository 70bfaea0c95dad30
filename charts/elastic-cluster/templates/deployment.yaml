{{- $image := printf "%s:%s" .Values.image.repository .Values.image.tag -}}
apiVersion: apps/v1
kind: Deployment
metadata:
  {{- include "elastic-cluster.metadata" . | nindent 2 }}
spec:
  replicas: {{ int .Values.replicaCount }}
  # A standby must be ready to take over before the leader is told to stop.
  strategy:
    type: RollingUpdate
    rollingUpdate:
      maxUnavailable: 0
      maxSurge: 1
  selector:
    matchLabels:
      {{- include "elastic-cluster.selectorLabels" . | nindent 6 }}
  template:
    metadata:
      labels:
        {{- include "elastic-cluster.selectorLabels" . | nindent 8 }}
        {{- with .Values.podLabels }}
        {{- toYaml . | nindent 8 }}
        {{- end }}
      {{- with .Values.podAnnotations }}
      annotations:
        {{- toYaml . | nindent 8 }}
      {{- end }}
    spec:
      serviceAccountName: elastic-cluster
      enableServiceLinks: false
      # The leader of a thousand workers or more goes on for 30 s, while they connect to its successor.
      terminationGracePeriodSeconds: 45
      # The image names its user. Naming one here too would be refused by OpenShift.
      securityContext:
        runAsNonRoot: true
        seccompProfile:
          type: RuntimeDefault
      topologySpreadConstraints:
        - topologyKey: kubernetes.io/hostname
          maxSkew: 1
          whenUnsatisfiable: ScheduleAnyway
          labelSelector:
            matchLabels:
              {{- include "elastic-cluster.selectorLabels" . | nindent 14 }}
          # Counting the pods that a rollout is about to remove could put all new ones on one node.
          matchLabelKeys: [pod-template-hash]
      nodeSelector:
        {{- mergeOverwrite (dict "kubernetes.io/os" "linux") (.Values.nodeSelector | default dict) | toYaml | nindent 8 }}
      {{- range $key := list "imagePullSecrets" "tolerations" "affinity" "priorityClassName" }}
      {{- with get $.Values $key }}
      {{- dict $key . | toYaml | nindent 6 }}
      {{- end }}
      {{- end }}
      containers:
        - name: operator
          image: {{ $image | quote }}
          imagePullPolicy: {{ .Values.image.pullPolicy }}
          args:
            - operator
            - --url=https://elastic-cluster.{{ .Release.Namespace }}.svc:8443
            - {{ printf "--agent-image=%s" $image | quote }}
            - --agent-image-pull-policy={{ .Values.image.pullPolicy }}
            - --outage-tolerance-seconds={{ int .Values.outageToleranceSeconds }}
            - --ca-overlap-seconds={{ .Values.tls.overlapSeconds | default 3600 | int }}
            {{- if eq (toString .Values.logFormat) "json" }}
            - --log-format=json
            {{- end }}
            {{- with .Values.watchNamespaces }}
            - --watch-namespaces={{ join "," . }}
            {{- end }}
            {{- if .Values.tls.existingSecret }}
            - --tls-dir=/tls
            {{- end }}
          env:
            - name: RUST_LOG
              value: {{ .Values.logLevel | quote }}
            # Or the allocator would keep the room of every large buffer that it has freed.
            - name: MALLOC_MMAP_THRESHOLD_
              value: "65536"
            - name: EC_NAMESPACE
              valueFrom:
                fieldRef:
                  fieldPath: metadata.namespace
            - name: EC_POD_NAME
              valueFrom:
                fieldRef:
                  fieldPath: metadata.name
            - name: EC_POD_UID
              valueFrom:
                fieldRef:
                  fieldPath: metadata.uid
            - name: EC_POD_IP
              valueFrom:
                fieldRef:
                  fieldPath: status.podIP
          ports:
            - name: https
              containerPort: 8443
            - name: health
              containerPort: 8080
          # Patient, since restarting a replica that is only short of CPU does more harm than good.
          startupProbe:
            httpGet: {path: /healthz, port: health}
            periodSeconds: 1
            timeoutSeconds: 5
            failureThreshold: 180
          livenessProbe:
            httpGet: {path: /healthz, port: health}
            periodSeconds: 10
            timeoutSeconds: 5
            failureThreshold: 6
          readinessProbe:
            httpGet: {path: /readyz, port: health}
            periodSeconds: 2
            timeoutSeconds: 5
            failureThreshold: 3
          {{- with .Values.resources }}
          resources:
            {{- toYaml . | nindent 12 }}
          {{- end }}
          securityContext:
            allowPrivilegeEscalation: false
            readOnlyRootFilesystem: true
            capabilities:
              drop: [ALL]
      {{- with .Values.tls.existingSecret }}
          volumeMounts:
            - name: tls
              mountPath: /tls
              readOnly: true
      volumes:
        - name: tls
          secret:
            secretName: {{ . | quote }}
      {{- end }}
