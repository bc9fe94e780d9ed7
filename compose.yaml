# One proxy on this machine, with its ledger in a volume. Run scripts/image-root.sh first, or set TOLLGATE_IMAGE.
services:
  tollgate:
    image: ${TOLLGATE_IMAGE:-tollgate}
    build:
      context: .
      dockerfile: Containerfile
    command: [serve, --policy, /etc/tollgate/policy.toml]
    environment:
      TOLLGATE_ADMIN_TOKEN: ${TOLLGATE_ADMIN_TOKEN:?make one with openssl rand -hex 32}
      TOLLGATE_LEDGER: sqlite:/data/tollgate.db
      # Each key is passed on if it is set.
      ANTHROPIC_API_KEY:
      OPENAI_API_KEY:
      COPILOT_GITHUB_TOKEN:
      GEMINI_API_KEY:
      GOOGLE_API_KEY:
    ports:
      - 127.0.0.1:3128:3128
      - 127.0.0.1:9090:9090
    configs:
      - {source: policy, target: /etc/tollgate/policy.toml}
    volumes:
      - data:/data
    read_only: true
    cap_drop: [ALL]
    security_opt: ["no-new-privileges:true"]
    restart: unless-stopped
    # Longer than the proxy waits for calls in flight.
    stop_grace_period: 75s

configs:
  policy:
    file: ${TOLLGATE_POLICY:?set it to the path of your policy file}

volumes:
  data:
