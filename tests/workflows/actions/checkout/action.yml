name: Stand-in for actions/checkout
description: Does on one machine what the tests need of the real action
inputs:
  persist-credentials: {description: As in the real action, default: ''}
  sparse-checkout: {description: As in the real action, default: ''}
runs:
  using: composite
  steps:
    - name: Stand-in
      shell: bash
      env:
        GIVEN: ${{ toJSON(inputs) }}
      run: |
        input() { jq -r --arg name "$1" ".[\$name]" <<<"$GIVEN"; }
        git init -q -b main . && git remote add origin "$GITHUB_SERVER_URL/$GITHUB_REPOSITORY.git"
        [ -z "$(input sparse-checkout)" ] || input sparse-checkout | git sparse-checkout set --cone --stdin
        git fetch -q --depth=1 origin main && git checkout -q -B main origin/main
