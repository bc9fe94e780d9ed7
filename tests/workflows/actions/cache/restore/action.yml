name: Stand-in for actions/cache/restore
description: Calls the library that the real action calls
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
