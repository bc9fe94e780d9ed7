apiVersion: v1
kind: Service
metadata:
  {{- include "tollgate.metadata" (list . "") | nindent 2 }}
  {{- with .Values.service.annotations }}
  annotations: {{ toJson . }}
  {{- end }}
spec:
  type: {{ .Values.service.type }}
  {{- range $key := list "clusterIP" "loadBalancerSourceRanges" }}
  {{- with get $.Values.service $key }}
  {{ $key }}: {{ toJson . }}
  {{- end }}
  {{- end }}
  selector:
    {{- include "tollgate.selector" . | nindent 4 }}
  ports:
    - {name: proxy, port: {{ .Values.service.port }}, targetPort: proxy}
---
# The admin listener asks for no token, so it is never part of a Service that could face outside.
apiVersion: v1
kind: Service
metadata:
  {{- include "tollgate.metadata" (list . "-admin") | nindent 2 }}
    app.kubernetes.io/component: admin
spec:
  clusterIP: None
  # A pod that has lost its ledger is the one to look at.
  publishNotReadyAddresses: true
  selector:
    {{- include "tollgate.selector" . | nindent 4 }}
  ports:
    - {name: admin, port: 9090, targetPort: admin}
