# yaml-language-server: $schema=../docs/dshpm.schema.json
version: 2
dsh: 0.1.0-rc.8  # What to check against where no DSH is installed, as in CI.
plugins:
  - '@icelily/dsh-gitbash-preset@0.1.2'
mcp:
  notes:
    command: notes-mcp
    env:
      NOTES_TOKEN: ${env:NOTES_TOKEN|start}  # DSH reads it when it starts, so it is never written down.
    enabled: false  # Delete this line once the server is yours.
patch:
  - id: session-stats
    disabled: true
