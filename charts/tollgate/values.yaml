image:
  # Where you pushed the image. A released chart names the image that was released with it.
  repository: tollgate
  # The default is the chart's appVersion.
  tag: ""
  digest: ""
  pullPolicy: IfNotPresent
  pullSecrets: []

# The policy as TOML: --set-file policy=policy.toml. A change applies without a restart.
policy: ""
# An upgrade first runs `tollgate check` in a Job, and fails if the policy is bad.
checkPolicy: true
# A newer price catalogue and an ecosystem catalogue, as JSON text. Use --set-file.
prices: ""
ecosystems: ""
# More files to put beside the policy, by name, such as a root for `ca-files`.
files: {}

# Secrets with provider keys. Each entry becomes a variable, and a file /etc/tollgate-secrets/SECRET/ENTRY.
existingSecrets: []

adminToken:
  # Without one, the chart makes a token.
  existingSecret: ""
  key: token

ca:
  # A kubernetes.io/tls Secret with the authority for intercepted hosts. Without one, the chart makes an authority.
  existingSecret: ""

# Login rules with this issuer get their keys from this cluster's API server.
clusterIssuer: https://kubernetes.default.svc.cluster.local

# More than one needs ledger.url.
replicaCount: 1

ledger:
  # redis://HOST, rediss://HOST or redis+sentinel://HOSTS/NAME. Without it the ledger is SQLite, on the volume below.
  # HOSTS lists every Sentinel, and more than half of them must answer.
  url: ""
  # An upgrade from SQLite to a URL fails until you say that `tollgate ledger copy` has been run, or is not wanted.
  copied: false
  # Holds the password.
  existingSecret: ""
  key: password

persistence:
  existingClaim: ""
  storageClass: ""
  size: 1Gi

# The URL by which agents reach the proxy. The default is the one that each request used.
publicUrl: ""

tls:
  # A kubernetes.io/tls Secret. With it the proxy itself speaks TLS.
  existingSecret: ""

service:
  type: ClusterIP
  port: 3128
  clusterIP: ""
  annotations: {}
  loadBalancerSourceRanges: []
  # Say so if the load balancer ends TLS. Otherwise a LoadBalancer or NodePort needs tls.existingSecret.
  tlsEndsInFront: false

ingress:
  enabled: false
  className: ""
  host: ""
  # Without it, the controller's default certificate is used.
  tlsSecret: ""
  # Requests are large, and replies stream for minutes. Give another controller the same settings.
  annotations:
    nginx.ingress.kubernetes.io/proxy-body-size: "0"
    nginx.ingress.kubernetes.io/proxy-buffering: "off"
    nginx.ingress.kubernetes.io/proxy-read-timeout: "3600"

autoscaling:
  # Needs ledger.url.
  enabled: false
  minReplicas: 2
  maxReplicas: 6
  targetCPUUtilizationPercentage: 70

podDisruptionBudget:
  # Made only for more than one replica.
  enabled: true
  maxUnavailable: 1

networkPolicy:
  enabled: false
  agents:
    # The default is the release's namespace.
    namespaces: []
    # These pods can reach the proxy and nothing else, not even DNS. The default is the label tollgate/agent=true.
    podSelector: null
  # Who may reach the admin listener, as NetworkPolicy peers. The default is the namespace `monitoring`.
  adminFrom:
    - namespaceSelector:
        matchLabels:
          kubernetes.io/metadata.name: monitoring

# These two need the Prometheus Operator.
serviceMonitor:
  enabled: false
  interval: 30s
  labels: {}
prometheusRule:
  enabled: false
  labels: {}
  # Each number is a share, and each time is how long the state must last.
  thresholds:
    nearlySpent: 0.9
    # A cap will run out if the forecast passes `forecast` of it, once `forecastFrom` of it is spent.
    forecast: 1
    forecastFrom: 0.25
    forecastFor: 15m
    providerErrors: 0.2
    providerErrorsFor: 10m
    downFor: 5m
    ledgerDownFor: 2m
    badPolicyFor: 5m

dashboards:
  enabled: false
  # Grafana's sidecar looks for this label.
  labels:
    grafana_dashboard: "1"

# How long calls in flight may take once a pod is told to stop.
drainSeconds: 120

resources:
  requests:
    cpu: 250m
    memory: 128Mi
  limits:
    # Request bodies may take up to `max-buffered-mib`, which is 512 unless the policy sets it.
    memory: 1Gi

podSecurityContext:
  runAsNonRoot: true
  runAsUser: 65532
  runAsGroup: 65532
  fsGroup: 65532
  seccompProfile:
    type: RuntimeDefault

serviceAccount:
  create: true
  # The default is the release's full name.
  name: ""
  # Such as eks.amazonaws.com/role-arn.
  annotations: {}

# For every object that the chart makes.
commonLabels: {}
nameOverride: ""
fullnameOverride: ""
podAnnotations: {}
podLabels: {}
nodeSelector: {}
tolerations: []
affinity: {}
priorityClassName: ""
extraEnv: []
extraVolumes: []
extraVolumeMounts: []
extraContainers: []
extraInitContainers: []
# Whole manifests, as objects or as text. They may use templates.
extraObjects: []
