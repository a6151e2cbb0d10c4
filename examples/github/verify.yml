# Copy this to .github/workflows/ in your repository. Then set the repository variable EVALKIT to
# the git URL that you installed evalkit from, with its commit: git+https://HOST/evalkit.git@COMMIT
name: Verify studies

on: [push, pull_request]

permissions:
  contents: read

jobs:
  verify:
    runs-on: ubuntu-latest
    steps:
      - uses: actions/checkout@v4
        with:
          fetch-depth: 0
          lfs: true
      - uses: actions/setup-python@v5
        with:
          python-version: "3.11"
      - name: Install evalkit
        env:
          EVALKIT: ${{ vars.EVALKIT }}
        run: pip install "${EVALKIT:?Set the repository variable EVALKIT}"
      - name: Verify every registered study
        run: |
          status=0
          for ledger in prereg/*.ledger.jsonl; do
            evalkit verify "$(basename "$ledger" .ledger.jsonl)" || status=1
          done
          exit "$status"
