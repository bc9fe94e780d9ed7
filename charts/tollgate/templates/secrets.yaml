{{- /* An upgrade keeps what the installation made. */}}
{{- $name := include "tollgate.fullname" . }}
{{- if not .Values.adminToken.existingSecret }}
{{- $kept := (lookup "v1" "Secret" .Release.Namespace (printf "%s-admin" $name)).data | default dict }}
apiVersion: v1
kind: Secret
metadata:
  {{- include "tollgate.metadata" (list . "-admin") | nindent 2 }}
data:
  {{ quote .Values.adminToken.key }}: {{ get $kept .Values.adminToken.key | default (randAlphaNum 48 | b64enc) }}
{{- end }}
{{- if not .Values.ca.existingSecret }}
---
apiVersion: v1
kind: Secret
type: kubernetes.io/tls
metadata:
  {{- include "tollgate.metadata" (list . "-ca") | nindent 2 }}
data:
  {{- with (lookup "v1" "Secret" .Release.Namespace (printf "%s-ca" $name)).data }}
  {{- toYaml . | nindent 2 }}
  {{- else }}
  {{- $ca := genCA (printf "Tollgate CA %s" (randAlphaNum 8)) 3650 }}
  tls.crt: {{ b64enc $ca.Cert }}
  tls.key: {{ b64enc $ca.Key }}
  {{- end }}
{{- end }}
