# yaml-language-server: $schema=../docs/dshpm.schema.json
version: 1
plugins:
  - '@icelily/dsh-gitbash-preset@0.1.2'
patch:
  - insert:
      - id: mcp-notes
        name: '@deepseek-ai/dsh-mcp-client'
        disabled: true  # Delete this line once the server below is yours.
        config:
          serverName: notes
          transport: stdio
          command: notes-mcp
          env:
            NOTES_TOKEN: ${env:NOTES_TOKEN}
  - id: session-stats
    disabled: true
