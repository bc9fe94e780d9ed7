name: Stand-in for actions/upload-artifact
description: Calls the library that the real action calls
inputs:
  name: {description: As in the real action, default: ''}
  path: {description: As in the real action, default: ''}
  overwrite: {description: As in the real action, default: ''}
  include-hidden-files: {description: As in the real action, default: ''}
  if-no-files-found: {description: As in the real action, default: ''}
outputs:
  artifact-url:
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
      run: node "$STANDIN_ACTIONS/transfer.mjs" upload
