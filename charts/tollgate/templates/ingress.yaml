{{- if .Values.ingress.enabled }}
{{- $host := required "an Ingress needs ingress.host" .Values.ingress.host }}
{{- $annotations := deepCopy .Values.ingress.annotations }}
{{- if .Values.tls.existingSecret }}
{{- $_ := merge $annotations (dict "nginx.ingress.kubernetes.io/backend-protocol" "HTTPS") }}
{{- end }}
apiVersion: networking.k8s.io/v1
kind: Ingress
metadata:
  {{- include "tollgate.metadata" (list . "") | nindent 2 }}
  annotations: {{ toJson $annotations }}
spec:
  {{- with .Values.ingress.className }}
  ingressClassName: {{ quote . }}
  {{- end }}
  tls:
    - hosts: [{{ quote $host }}]
      {{- with .Values.ingress.tlsSecret }}
      secretName: {{ quote . }}
      {{- end }}
  rules:
    - host: {{ quote $host }}
      http:
        paths:
          - path: /
            pathType: Prefix
            backend:
              service:
                name: {{ include "tollgate.fullname" . }}
                port: {name: proxy}
{{- end }}
