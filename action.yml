name: Tollgate
description: Run an AI agent that cannot see a real key, reach an unlisted host or spend past its budget
branding: {icon: shield, color: red}

inputs:
  run:
    description: A bash script to run in the sandbox. Without it, Tollgate is only installed.
  policy:
    description: A policy file
  allow:
    description: Hosts to open and ecosystems to download from, separated by commas or lines
  block:
    description: Hosts and ecosystems to refuse
  max-turns:
    description: Most model calls. The default is 500.
  max-ai-credits:
    description: Most AI credits, at one US cent each. The default is 1000.
  timeout:
    description: Stop the script after this long, such as 20m
  env:
    description: Variables to pass into the sandbox, one NAME or NAME=VALUE a line
  remote:
    description: The URL of a shared proxy or sidecar. It logs in with the variable TOLLGATE_RUN_TOKEN, or else by OIDC.
  flags:
    description: More flags of `tollgate run`, one a line, such as --host-port=5432
  url:
    description: Where to download the binary. The default is the release of this action's own version.
  sha256:
    description: The binary's checksum. The default is in SHA256SUMS, beside the binary.

outputs:
  log-dir:
    description: The folder with the run's logs and summary.json
    value: ${{ steps.run.outputs.log-dir }}

runs:
  using: composite
  steps:
    - shell: bash
      run: '"$GITHUB_ACTION_PATH/scripts/action.sh" install'
      env:
        ACTION_REPOSITORY: ${{ github.action_repository }}
        INPUT_URL: ${{ inputs.url }}
        INPUT_SHA256: ${{ inputs.sha256 }}
    - id: run
      if: inputs.run != ''
      shell: bash
      run: exec "$GITHUB_ACTION_PATH/scripts/action.sh" run
      env:
        INPUT_RUN: ${{ inputs.run }}
        INPUT_POLICY: ${{ inputs.policy }}
        INPUT_ALLOW: ${{ inputs.allow }}
        INPUT_BLOCK: ${{ inputs.block }}
        INPUT_MAX_TURNS: ${{ inputs.max-turns }}
        INPUT_MAX_AI_CREDITS: ${{ inputs.max-ai-credits }}
        INPUT_TIMEOUT: ${{ inputs.timeout }}
        INPUT_ENV: ${{ inputs.env }}
        INPUT_REMOTE: ${{ inputs.remote }}
        INPUT_FLAGS: ${{ inputs.flags }}
