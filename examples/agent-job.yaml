# An agent in a cluster, with no key and no way out but the proxy. Replace AGENT_IMAGE, which needs sh, curl and jq,
# and PROXY_IP, which is the address of Tollgate's Service: this pod has no DNS.
apiVersion: batch/v1
kind: Job
metadata:
  name: agent
spec:
  # Each pod is a run with a budget of its own, so a retry would get new money.
  backoffLimit: 0
  template:
    metadata:
      labels:
        tollgate/agent: "true"
    spec:
      restartPolicy: Never
      automountServiceAccountToken: false
      securityContext:
        runAsNonRoot: true
        runAsUser: 1000
        seccompProfile: {type: RuntimeDefault}
      containers:
        - name: agent
          image: AGENT_IMAGE
          command:
            - sh
            - -ec
            - |
              run=$(curl -fsS -X POST -H "Authorization: Bearer $(cat /var/run/tollgate/token)" "$TOLLGATE_URL/v1/runs")
              token=$(printf %s "$run" | jq -r .token)
              trap 'curl -fsS -o /dev/null -X DELETE -H "Authorization: Bearer $token" "$TOLLGATE_URL/v1/runs/current"' EXIT
              # Download-only hosts are intercepted, so their clients must trust the proxy's root besides the usual ones.
              roots=$(mktemp -d)
              curl -fsS -o "$roots/tollgate.pem" -H "Authorization: Bearer $token" "$TOLLGATE_URL/v1/ca.pem"
              cat "$roots/tollgate.pem" /etc/ssl/certs/ca-certificates.crt >"$roots/all.pem" || echo "Only the proxy's root is trusted" >&2
              export NODE_EXTRA_CA_CERTS="$roots/tollgate.pem"
              for name in SSL_CERT_FILE CURL_CA_BUNDLE GIT_SSL_CAINFO REQUESTS_CA_BUNDLE PIP_CERT CARGO_HTTP_CAINFO; do
                export "$name=$roots/all.pem"
              done
              eval "$(printf %s "$run" | jq -r '.env | to_entries[] | "export \(.key)=\(.value | @sh)"')"
              "$@"
            - sh
          args: [claude, -p, Say hello]
          env:
            - {name: TOLLGATE_URL, value: "http://PROXY_IP:3128"}
            - {name: HOME, value: /tmp}
          securityContext:
            allowPrivilegeEscalation: false
            capabilities: {drop: [ALL]}
          volumeMounts:
            - {name: identity, mountPath: /var/run/tollgate, readOnly: true}
            - {name: scratch, mountPath: /tmp}
      volumes:
        - {name: scratch, emptyDir: {}}
        - name: identity
          projected:
            sources:
              - serviceAccountToken: {path: token, audience: tollgate, expirationSeconds: 600}
