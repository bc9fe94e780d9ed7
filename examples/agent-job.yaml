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
      volumes:
        - name: identity
          projected:
            sources:
              - serviceAccountToken: {path: token, audience: tollgate, expirationSeconds: 600}
