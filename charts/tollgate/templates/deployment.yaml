{{- $name := include "tollgate.fullname" . }}
{{- $hasClusterLogin := include "tollgate.hasClusterLogin" . }}
apiVersion: apps/v1
kind: Deployment
metadata:
  {{- include "tollgate.metadata" (list . "") | nindent 2 }}
spec:
  {{- if not .Values.autoscaling.enabled }}
  replicas: {{ .Values.replicaCount }}
  {{- end }}
  strategy:
    {{- if .Values.ledger.url }}
    type: RollingUpdate
    rollingUpdate: {maxUnavailable: 0, maxSurge: 1}
    {{- else }}
    # A SQLite ledger has one server at a time.
    type: Recreate
    {{- end }}
  selector:
    matchLabels:
      {{- include "tollgate.selector" . | nindent 6 }}
  template:
    metadata:
      labels:
        {{- merge (include "tollgate.labels" . | fromYaml) .Values.podLabels | toYaml | nindent 8 }}
      {{- with .Values.podAnnotations }}
      annotations: {{ toJson . }}
      {{- end }}
    spec:
      serviceAccountName: {{ include "tollgate.serviceAccount" . | quote }}
      terminationGracePeriodSeconds: {{ add .Values.drainSeconds 20 }}
      {{- include "tollgate.pod" . | nindent 6 }}
      {{- if include "tollgate.hasReplicas" . }}
      topologySpreadConstraints:
        - maxSkew: 1
          topologyKey: kubernetes.io/hostname
          whenUnsatisfiable: ScheduleAnyway
          labelSelector:
            matchLabels:
              {{- include "tollgate.selector" . | nindent 14 }}
      {{- end }}
      {{- with .Values.extraInitContainers }}
      initContainers: {{ toJson . }}
      {{- end }}
      containers:
        - name: tollgate
          {{- include "tollgate.container" . | nindent 10 }}
          args: [serve, --policy, /etc/tollgate/policy.toml]
          ports:
            - {name: proxy, containerPort: 3128}
            - {name: admin, containerPort: 9090}
          env:
            - {name: TOLLGATE_LISTEN, value: "0.0.0.0:3128"}
            - {name: TOLLGATE_ADMIN_LISTEN, value: "0.0.0.0:9090"}
            - {name: TOLLGATE_LEDGER, value: {{ .Values.ledger.url | default "sqlite:/data/tollgate.db" | quote }}}
            - name: TOLLGATE_ADMIN_TOKEN
              valueFrom:
                secretKeyRef:
                  name: {{ include "tollgate.adminSecret" . | quote }}
                  key: {{ quote .Values.adminToken.key }}
            {{- with .Values.ledger.existingSecret }}
            - name: TOLLGATE_LEDGER_PASSWORD
              valueFrom:
                secretKeyRef: {name: {{ quote . }}, key: {{ quote $.Values.ledger.key }}}
            {{- end }}
            {{- with .Values.publicUrl }}
            - {name: TOLLGATE_PUBLIC_URL, value: {{ quote . }}}
            {{- end }}
            {{- include "tollgate.env" . | nindent 12 }}
          startupProbe:
            httpGet: {path: /healthz, port: admin}
            periodSeconds: 2
            failureThreshold: 60
          livenessProbe:
            httpGet: {path: /healthz, port: admin}
            timeoutSeconds: 5
          readinessProbe:
            httpGet: {path: /readyz, port: admin}
            periodSeconds: 5
            timeoutSeconds: 3
          volumeMounts:
            - {name: data, mountPath: /data}
            - {name: policy, mountPath: /etc/tollgate, readOnly: true}
            - {name: ca, mountPath: /etc/tollgate-ca, readOnly: true}
            {{- if .Values.tls.existingSecret }}
            - {name: tls, mountPath: /etc/tollgate-tls, readOnly: true}
            {{- end }}
            {{- if $hasClusterLogin }}
            - {name: cluster, mountPath: /etc/tollgate-cluster, readOnly: true}
            {{- end }}
            {{- range $index, $secret := .Values.existingSecrets }}
            - {name: secret-{{ $index }}, mountPath: /etc/tollgate-secrets/{{ $secret }}, readOnly: true}
            {{- end }}
            {{- range .Values.extraVolumeMounts }}
            - {{ toJson . }}
            {{- end }}
        {{- range .Values.extraContainers }}
        - {{ toJson . }}
        {{- end }}
      volumes:
        - name: data
          {{- if .Values.ledger.url }}
          emptyDir: {}
          {{- else }}
          persistentVolumeClaim: {claimName: {{ .Values.persistence.existingClaim | default $name | quote }}}
          {{- end }}
        - name: policy
          configMap: {name: {{ $name }}}
        - name: ca
          secret: {secretName: {{ .Values.ca.existingSecret | default (printf "%s-ca" $name) | quote }}}
        {{- with .Values.tls.existingSecret }}
        - name: tls
          secret: {secretName: {{ quote . }}}
        {{- end }}
        {{- if $hasClusterLogin }}
        # Any service account may read the cluster's public keys, so this one needs no role.
        - name: cluster
          projected:
            sources:
              - serviceAccountToken: {path: token}
              - configMap: {name: kube-root-ca.crt}
        {{- end }}
        {{- range $index, $secret := .Values.existingSecrets }}
        - name: secret-{{ $index }}
          secret: {secretName: {{ quote $secret }}}
        {{- end }}
        {{- range .Values.extraVolumes }}
        - {{ toJson . }}
        {{- end }}
