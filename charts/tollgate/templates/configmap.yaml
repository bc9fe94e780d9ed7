apiVersion: v1
kind: ConfigMap
metadata:
  {{- include "tollgate.metadata" (list . "") | nindent 2 }}
data:
  {{- include "tollgate.files" . | nindent 2 }}
