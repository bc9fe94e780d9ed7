apiVersion: v1
kind: ConfigMap
metadata:
  {{- include "tollgate.metadata" (list . "") | nindent 2 }}
data:
  policy.toml: |
    {{- include "tollgate.policy" . | nindent 4 }}
  {{- with .Values.prices }}
  prices.json: {{ toJson . }}
  {{- end }}
  {{- with .Values.ecosystems }}
  ecosystems.json: {{ toJson . }}
  {{- end }}
  {{- range $name, $text := .Values.files }}
  {{ quote $name }}: {{ toJson $text }}
  {{- end }}
