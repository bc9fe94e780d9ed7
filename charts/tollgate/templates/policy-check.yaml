{{- /* Running pods only log a bad policy and keep the last good one, so the new image checks it before anything changes. */}}
{{- if ne (toString .Values.checkPolicy) "false" }}
{{- $name := printf "%s-check" (include "tollgate.fullname" .) }}
apiVersion: v1
kind: ConfigMap
metadata:
  {{- include "tollgate.metadata" (list . "-check") | nindent 2 }}
  annotations:
    helm.sh/hook: pre-upgrade
    helm.sh/hook-weight: "-1"
    helm.sh/hook-delete-policy: before-hook-creation,hook-succeeded
data:
  {{- include "tollgate.files" . | nindent 2 }}
---
apiVersion: batch/v1
kind: Job
metadata:
  {{- include "tollgate.metadata" (list . "-check") | nindent 2 }}
  annotations:
    helm.sh/hook: pre-upgrade
    helm.sh/hook-delete-policy: before-hook-creation,hook-succeeded
    helm.sh/hook-output-log-policy: hook-failed
spec:
  backoffLimit: 0
  activeDeadlineSeconds: 240
  template:
    metadata:
      # It must not have the proxy's labels, or the Service would send it calls.
      labels: {{ merge (dict "app.kubernetes.io/name" $name "sidecar.istio.io/inject" "false") (.Values.commonLabels | default dict) | toJson }}
    spec:
      restartPolicy: Never
      {{- include "tollgate.pod" . | nindent 6 }}
      containers:
        - name: check
          {{- include "tollgate.container" . | nindent 10 }}
          args: [check, --policy, /etc/tollgate/policy.toml]
          terminationMessagePolicy: FallbackToLogsOnError
          env:
            - {name: XDG_CACHE_HOME, value: /data/cache}
            {{- include "tollgate.env" . | nindent 12 }}
          volumeMounts:
            - {name: data, mountPath: /data}
            - {name: policy, mountPath: /etc/tollgate, readOnly: true}
      volumes:
        - {name: data, emptyDir: {}}
        - name: policy
          configMap: {name: {{ $name }}}
{{- end }}
