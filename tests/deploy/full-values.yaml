# Turns on every part of the chart.
image: {repository: registry.example/tollgate, pullSecrets: [pull]}
existingSecrets: [keys]
adminToken: {existingSecret: admin}
ca: {existingSecret: authority}
tls: {existingSecret: certificate}
ledger: {url: "rediss://valkey.example", existingSecret: valkey}
publicUrl: https://tollgate.example
service: {type: LoadBalancer, port: 443, loadBalancerSourceRanges: [192.0.2.0/24]}
ingress: {enabled: true, className: nginx, host: tollgate.example, tlsSecret: certificate}
autoscaling: {enabled: true}
networkPolicy:
  enabled: true
  agents:
    namespaces: [agents]
    podSelector: {matchLabels: {team: bots}}
serviceMonitor: {enabled: true, labels: {release: prometheus}}
prometheusRule: {enabled: true}
dashboards: {enabled: true}
podLabels: {team: platform}
podAnnotations: {note: "a: b"}
nodeSelector: {kubernetes.io/os: linux}
tolerations: [{key: spot, operator: Exists}]
extraEnv: [{name: TOLLGATE_LOG_DIR, value: /logs}]
extraVolumes: [{name: logs, emptyDir: {}}]
extraVolumeMounts: [{name: logs, mountPath: /logs}]
commonLabels: {cost-centre: "4711"}
serviceAccount: {name: gate, annotations: {eks.amazonaws.com/role-arn: "arn:aws:iam::1:role/gate"}}
extraContainers: [{name: shipper, image: registry.example/shipper}]
extraInitContainers: [{name: wait, image: registry.example/wait}]
extraObjects:
  - {apiVersion: v1, kind: ConfigMap, metadata: {name: "{{ .Release.Name }}-one"}}
  - |
    apiVersion: v1
    kind: ConfigMap
    metadata: {name: {{ .Release.Name }}-two}
