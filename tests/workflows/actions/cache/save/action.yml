name: Stand-in for actions/cache/save
description: Calls the library that the real action calls
inputs:
  path: {description: As in the real action, default: ''}
  key: {description: As in the real action, default: ''}
runs:
  using: composite
  steps:
    - name: Stand-in
      id: transfer
      shell: bash
      env:
        GIVEN: ${{ toJSON(inputs) }}
      run: node "$STANDIN_ACTIONS/transfer.mjs" save
