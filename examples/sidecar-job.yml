name: Agent
on: workflow_dispatch
permissions:
  contents: read

jobs:
  agent:
    runs-on: ubuntu-24.04
    services:
      tollgate:
        image: ${{ vars.TOLLGATE_IMAGE }}
        ports: ["127.0.0.1:3128:3128"]
        env:
          ANTHROPIC_API_KEY: ${{ secrets.ANTHROPIC_API_KEY }}
          TOLLGATE_RUN_TOKEN: ${{ secrets.TOLLGATE_RUN_TOKEN }}
          TOLLGATE_POLICY_TOML: budget = { max-turns = 100, max-ai-credits = 300 }
    steps:
      - uses: actions/checkout@3d3c42e5aac5ba805825da76410c181273ba90b1 # v7.0.1
        with: {persist-credentials: false}
      - run: npm install --global @anthropic-ai/claude-code
      - uses: OWNER/tollgate@v0.2.0
        env:
          TOLLGATE_RUN_TOKEN: ${{ secrets.TOLLGATE_RUN_TOKEN }}
        with:
          remote: http://127.0.0.1:3128
          allow: github
          timeout: 20m
          run: claude -p "Summarise this repository"
