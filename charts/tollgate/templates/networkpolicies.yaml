{{- if .Values.networkPolicy.enabled }}
{{- $agents := .Values.networkPolicy.agents }}
{{- $selector := $agents.podSelector }}
{{- /* An empty selector means every pod, so it does not count as unset. */}}
{{- if kindIs "invalid" $selector }}
{{- $selector = dict "matchLabels" (dict "tollgate/agent" "true") }}
{{- end }}
apiVersion: networking.k8s.io/v1
kind: NetworkPolicy
metadata:
  {{- include "tollgate.metadata" (list . "") | nindent 2 }}
spec:
  podSelector:
    matchLabels:
      {{- include "tollgate.selector" . | nindent 6 }}
  policyTypes: [Ingress, Egress]
  ingress:
    - ports: [{port: 3128}]
    {{- with .Values.networkPolicy.adminFrom }}
    - ports: [{port: 9090}]
      from: {{ toJson . }}
    {{- end }}
  # The policy decides by name. This keeps the way out open even where the agents' selector covers the proxy.
  egress: [{}]
{{- range $agents.namespaces | default (list .Release.Namespace) }}
---
apiVersion: networking.k8s.io/v1
kind: NetworkPolicy
metadata:
  name: {{ include "tollgate.fullname" $ }}-agents
  namespace: {{ quote . }}
  labels:
    {{- include "tollgate.labels" $ | nindent 4 }}
spec:
  podSelector: {{ toJson $selector }}
  # No rule lets DNS out, since a name can carry data. None lets a connection in, since its replies can.
  policyTypes: [Ingress, Egress]
  egress:
    - ports: [{port: 3128}]
      to:
        - namespaceSelector:
            matchLabels:
              kubernetes.io/metadata.name: {{ quote $.Release.Namespace }}
          podSelector:
            matchLabels:
              {{- include "tollgate.selector" $ | nindent 14 }}
{{- end }}
{{- end }}
