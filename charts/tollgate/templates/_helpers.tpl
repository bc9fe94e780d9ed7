{{- define "tollgate.name" -}}
{{ .Values.nameOverride | default .Chart.Name }}
{{- end }}

{{/* Short enough for any suffix that the chart adds. */}}
{{- define "tollgate.fullname" -}}
{{- $name := include "tollgate.name" . }}
{{- $usual := contains $name .Release.Name | ternary .Release.Name (printf "%s-%s" .Release.Name $name) }}
{{- .Values.fullnameOverride | default $usual | trunc 52 | trimSuffix "-" }}
{{- end }}

{{- define "tollgate.selector" -}}
app.kubernetes.io/name: {{ include "tollgate.name" . | quote }}
app.kubernetes.io/instance: {{ .Release.Name | quote }}
{{- end }}

{{- define "tollgate.labels" -}}
{{- $own := dict "app.kubernetes.io/version" .Chart.AppVersion "app.kubernetes.io/managed-by" .Release.Service }}
{{- merge (include "tollgate.selector" . | fromYaml) $own (.Values.commonLabels | default dict) | toYaml }}
{{- end }}

{{/* Takes the root and a suffix for the name. It ends in the labels, so that more can follow. */}}
{{- define "tollgate.metadata" -}}
{{- $root := index . 0 -}}
name: {{ include "tollgate.fullname" $root }}{{ index . 1 }}
namespace: {{ $root.Release.Namespace | quote }}
labels:
  {{- include "tollgate.labels" $root | nindent 2 }}
{{- end }}

{{- define "tollgate.adminSecret" -}}
{{ .Values.adminToken.existingSecret | default (printf "%s-admin" (include "tollgate.fullname" .)) }}
{{- end }}

{{- define "tollgate.hasReplicas" -}}
{{ if or .Values.autoscaling.enabled (gt (int .Values.replicaCount) 1) }}true{{ end }}
{{- end }}

{{- define "tollgate.hasClusterLogin" -}}
{{ range (fromToml .Values.policy).login }}{{ if eq (toString .issuer) $.Values.clusterIssuer }}true{{ end }}{{ end }}
{{- end }}

{{/* The operator's policy, with what follows from the other values. */}}
{{- define "tollgate.policy" -}}
{{- $policy := fromToml .Values.policy }}
{{- $server := $policy.server | default dict }}
{{- $_ := set $server "ca" (dict "cert" "/etc/tollgate-ca/tls.crt" "key" "/etc/tollgate-ca/tls.key") }}
{{- if .Values.tls.existingSecret }}
  {{- $_ := set $server "tls" (dict "cert" "/etc/tollgate-tls/tls.crt" "key" "/etc/tollgate-tls/tls.key") }}
{{- end }}
{{- /* Endpoints learn of a stopping pod a little late. */}}
{{- $_ := set $server "drain-delay" "5s" }}
{{- $_ := set $server "drain-timeout" (printf "%ds" (int .Values.drainSeconds)) }}
{{- $_ := set $policy "server" $server }}
{{- if .Values.prices }}
  {{- $_ := set $policy "models" (set ($policy.models | default dict) "catalog" "prices.json") }}
{{- end }}
{{- range $policy.login }}
  {{- if eq (toString .issuer) $.Values.clusterIssuer }}
    {{- $_ := merge . (dict
      "jwks-url" "https://kubernetes.default.svc/openid/v1/jwks"
      "jwks-token" (dict "file" "/etc/tollgate-cluster/token")
      "ca-file" "/etc/tollgate-cluster/ca.crt") }}
  {{- end }}
{{- end }}
{{- toToml $policy }}
{{- end }}

{{- define "tollgate.serviceAccount" -}}
{{ (.Values.serviceAccount).name | default (include "tollgate.fullname" .) }}
{{- end }}

{{/* The proxy and the check of its policy share the four parts below. */}}
{{- define "tollgate.files" -}}
policy.toml: |
  {{- include "tollgate.policy" . | nindent 2 }}
{{- with .Values.prices }}
prices.json: {{ toJson . }}
{{- end }}
{{- with .Values.ecosystems }}
ecosystems.json: {{ toJson . }}
{{- end }}
{{- range $name, $text := .Values.files }}
{{ quote $name }}: {{ toJson $text }}
{{- end }}
{{- end }}

{{- define "tollgate.pod" -}}
automountServiceAccountToken: false
enableServiceLinks: false
securityContext: {{ toJson .Values.podSecurityContext }}
{{- range $key := list "nodeSelector" "tolerations" "affinity" "priorityClassName" }}
{{- with get $.Values $key }}
{{ $key }}: {{ toJson . }}
{{- end }}
{{- end }}
{{- with .Values.image.pullSecrets }}
imagePullSecrets:
  {{- range . }}
  - name: {{ quote . }}
  {{- end }}
{{- end }}
{{- end }}

{{- define "tollgate.container" -}}
{{- with .Values.image }}
image: "{{ .repository }}:{{ .tag | default $.Chart.AppVersion }}{{ with .digest }}@{{ . }}{{ end }}"
imagePullPolicy: {{ .pullPolicy }}
{{- end }}
{{- with .Values.existingSecrets }}
envFrom:
  {{- range . }}
  - secretRef: {name: {{ quote . }}}
  {{- end }}
{{- end }}
resources: {{ toJson .Values.resources }}
securityContext:
  allowPrivilegeEscalation: false
  readOnlyRootFilesystem: true
  capabilities: {drop: [ALL]}
{{- end }}

{{- define "tollgate.env" -}}
{{- if .Values.ecosystems }}
- {name: TOLLGATE_ECOSYSTEMS, value: /etc/tollgate/ecosystems.json}
{{- end }}
{{- range .Values.extraEnv }}
- {{ toJson . }}
{{- end }}
{{- end }}
