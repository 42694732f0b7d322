name: dshpm
description: Preview what a pull request changes in a DeepSeek Harness profile, or check a plugin before it is published.
branding:
  icon: package
  color: blue
inputs:
  command:
    description: "'preview' for a set-up file, or 'lint' for a plugin."
    default: preview
  file:
    description: For preview, the set-up file.
    default: dshpm.yml
  base:
    description: For preview, the commit, branch or tag to compare with, or 'none'. By default the base of the pull request.
    default: ''
  locked:
    description: For preview, take every version from the lock file beside the set-up file.
    default: 'false'
  folder:
    description: For lint, the folder of the plugin. Build it in an earlier step.
    default: .
  dsh-version:
    description: The version of DSH to check against. It need not be installed. For preview, by default the 'dsh' of the set-up file.
    default: ''
  strict:
    description: Fail on warnings too.
    default: 'false'
outputs:
  changed:
    description: For preview, 'true' if the profile would change, and else 'false'.
    value: ${{ steps.run.outputs.changed }}
runs:
  using: composite
  steps:
    - id: python
      uses: actions/setup-python@v6
      with:
        python-version: '3.13'
        update-environment: false
    - id: run
      name: Install and run dshpm
      shell: bash
      # An input may hold any text, so none is written into the script.
      env:
        PYTHON: ${{ steps.python.outputs.python-path }}
        PULL_REQUEST_BASE: ${{ github.event.pull_request.base.sha }}
        INPUT_COMMAND: ${{ inputs.command }}
        INPUT_FILE: ${{ inputs.file }}
        INPUT_BASE: ${{ inputs.base }}
        INPUT_LOCKED: ${{ inputs.locked }}
        INPUT_FOLDER: ${{ inputs.folder }}
        INPUT_DSH_VERSION: ${{ inputs.dsh-version }}
        INPUT_STRICT: ${{ inputs.strict }}
      run: '"$PYTHON" "$GITHUB_ACTION_PATH/scripts/action.py"'
