name: Stand-in for actions/cache/save
description: Does on one machine what the tests need of the real action
inputs:
  path: {description: As in the real action, default: ''}
runs:
  using: composite
  steps:
    - name: Stand-in
      shell: bash
      env:
        GIVEN: ${{ toJSON(inputs) }}
      run: |
        input() { jq -r --arg name "$1" ".[\$name]" <<<"$GIVEN"; }
        cp -rT "$(input path)" "$STANDIN_STORE/cache"
