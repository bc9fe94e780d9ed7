{{- /* Values that would break a promise, or be ignored, stop here. */}}
{{- if and (include "tollgate.hasReplicas" .) (not .Values.ledger.url) }}
  {{- fail "more than one replica needs a shared ledger, or each would spend the whole budget: set ledger.url to a Valkey or Redis server" }}
{{- end }}
{{- if regexMatch "://[^/]*:[^/]*@" .Values.ledger.url }}
  {{- fail "ledger.url must not hold a password: put it in a Secret, and name that in ledger.existingSecret" }}
{{- end }}
{{- $running := lookup "apps/v1" "Deployment" .Release.Namespace (include "tollgate.fullname" .) }}
{{- if and .Values.ledger.url (not .Values.ledger.copied) (contains "sqlite:/data/tollgate.db" (toJson (($running.spec).template))) }}
  {{- fail "the running proxy keeps its spend and freezes in SQLite, and they would be forgotten: carry them over with `tollgate ledger copy`, then set ledger.copied=true" }}
{{- end }}
{{- if and (ne .Values.service.type "ClusterIP") (not .Values.tls.existingSecret) (not .Values.service.tlsEndsInFront) }}
  {{- fail "tokens would cross the network in the clear: set tls.existingSecret, or service.tlsEndsInFront if the load balancer ends TLS" }}
{{- end }}
{{- if and .Values.autoscaling.enabled (gt (int .Values.autoscaling.minReplicas) (int .Values.autoscaling.maxReplicas)) }}
  {{- fail "autoscaling.minReplicas is above autoscaling.maxReplicas" }}
{{- end }}
{{- $policy := fromToml .Values.policy }}
{{- with $policy.Error }}
  {{- fail (printf "the value `policy` must be TOML text, as from --set-file policy=policy.toml: %s" .) }}
{{- end }}
{{- $owned := dict
  "listen" "service.port" "admin-listen" "networkPolicy.adminFrom" "admin-token" "adminToken.existingSecret"
  "ledger" "ledger.url" "ledger-password" "ledger.existingSecret" "ca" "ca.existingSecret" "tls" "tls.existingSecret"
  "drain-delay" "drainSeconds" "drain-timeout" "drainSeconds" }}
{{- range $key, $value := $owned }}
  {{- if hasKey ($policy.server | default dict) $key }}
    {{- fail (printf "the chart sets server.%s: take it out of the policy, and see the value %s" $key $value) }}
  {{- end }}
{{- end }}
