name: Stand-in for actions/download-artifact
description: Calls the library that the real action calls
inputs:
  name: {description: As in the real action, default: ''}
  path: {description: As in the real action, default: ''}
runs:
  using: composite
  steps:
    - name: Stand-in
      id: transfer
      shell: bash
      env:
        GIVEN: ${{ toJSON(inputs) }}
      run: node "$STANDIN_ACTIONS/transfer.mjs" download
