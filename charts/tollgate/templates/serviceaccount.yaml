apiVersion: v1
kind: ServiceAccount
metadata:
  {{- include "tollgate.metadata" (list . "") | nindent 2 }}
automountServiceAccountToken: false
