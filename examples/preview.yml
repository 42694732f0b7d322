# Copy this to .github/workflows/ in the repository that holds your dshpm.yml.
# For OWNER/dshpm@main, write the repository that you got dshpm from, and a commit of it.
name: DSH profile
on: pull_request
permissions:
  contents: read
jobs:
  preview:
    runs-on: ubuntu-latest
    steps:
      - uses: actions/checkout@v5
      - name: What this pull request changes, on the DSH that the file names
        uses: OWNER/dshpm@main
      - name: The whole file, on the next DSH
        uses: OWNER/dshpm@main
        with:
          base: none
          dsh-version: 0.2.1-rc.2
