# Copy this to .github/workflows/ in the repository of your plugin.
# For OWNER/dshpm@main, write the repository that you got dshpm from, and a commit of it.
name: DSH plugin
on: [push, pull_request]
permissions:
  contents: read
jobs:
  lint:
    runs-on: ubuntu-latest
    steps:
      - uses: actions/checkout@v5
      # If the plugin has a build step, run it here: dshpm runs none of its scripts.
      - uses: OWNER/dshpm@main
        with:
          command: lint
