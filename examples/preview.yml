# Copy this to .github/workflows/ in the repository that holds your dshpm.yml,
# and set the repository variable DSHPM_REPOSITORY to the git URL of dshpm.
name: DSH profile
on: pull_request
permissions:
  contents: read
jobs:
  preview:
    runs-on: ubuntu-latest
    env:
      DSH_HOME: ${{ github.workspace }}/.dsh-preview
      DSHPM_REPOSITORY: ${{ vars.DSHPM_REPOSITORY }}
      NOTES_TOKEN: placeholder  # A preview needs no real secret.
    steps:
      - uses: actions/checkout@v4
      - uses: actions/setup-python@v5
        with:
          python-version: '3.12'
      - name: Install dshpm
        run: pip install "git+$DSHPM_REPOSITORY"
      - name: Preview for the DSH in use
        # 3 means that the file applies cleanly and would change the empty home.
        run: dshpm sync dshpm.yml --check --dsh-version 0.1.0-rc.8 || test $? -eq 3
      - name: Preview for the next DSH
        run: dshpm sync dshpm.yml --dry-run --dsh-version 0.2.1-rc.2
