name: Stand-in for actions/cache
description: Restores as the real action does, and saves nothing
inputs:
  path: {description: As in the real action, default: ''}
  key: {description: As in the real action, default: ''}
  restore-keys: {description: As in the real action, default: ''}
outputs:
  cache-hit:
    description: As in the real action
    value: ${{ steps.transfer.outputs.result }}
runs:
  using: composite
  steps:
    - name: Stand-in
      id: transfer
      shell: bash
      env:
        GIVEN: ${{ toJSON(inputs) }}
      run: node "$STANDIN_ACTIONS/transfer.mjs" restore
