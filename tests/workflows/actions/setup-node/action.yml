name: Stand-in for actions/setup-node
description: Does on one machine what the tests need of the real action
inputs:
  node-version: {description: As in the real action, default: ''}
runs:
  using: composite
  steps:
    - name: Stand-in
      shell: bash
      env:
        GIVEN: ${{ toJSON(inputs) }}
      run: |
        input() { jq -r --arg name "$1" ".[\$name]" <<<"$GIVEN"; }
        node --version
