name: quantgate
description: Gates a change to a quantized LLM server, and puts the verdict on the run's page

inputs:
  args:
    description: The command and its flags, as typed in a shell
    default: gate gate.toml

runs:
  using: composite
  steps:
    - shell: bash
      env:
        QUANTGATE_ARGS: ${{ inputs.args }}
      run: '"$GITHUB_ACTION_PATH/scripts/action"'
