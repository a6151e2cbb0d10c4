name: Checks

on: [push, pull_request]

permissions:
  contents: read

env:
  PIP_EXTRA_INDEX_URL: https://download.pytorch.org/whl/cpu

defaults:
  run:
    shell: bash

jobs:
  # As a new user has it: the newest release of each dependency.
  readme:
    strategy:
      fail-fast: false
      matrix:
        os: [ubuntu-latest, macos-latest, windows-latest]
    runs-on: ${{ matrix.os }}
    timeout-minutes: 45
    steps:
      - uses: actions/checkout@v4
      - uses: actions/setup-python@v5
        with:
          python-version: "3.11"
      - name: Run the README's two commands
        run: source .ci/readme

  lint:
    runs-on: ubuntu-latest
    timeout-minutes: 15
    steps:
      - uses: actions/checkout@v4
      - uses: actions/setup-python@v5
        with:
          python-version: "3.11"
      - run: pip install -c constraints.txt -e ".[dev]"
      - name: Run ruff, the import contracts and mypy, and build the manual
        run: .ci/lint

  tests:
    runs-on: ubuntu-latest
    timeout-minutes: 45
    steps:
      - uses: actions/checkout@v4
      - uses: actions/setup-python@v5
        with:
          python-version: "3.11"
      - run: pip install -c constraints.txt -e ".[dev]"
      - run: sudo .ci/programs "$RUNNER_TEMP/programs"
      - name: Run the quick and the slow tests, with coverage
        run: pytest -n auto -m "" --cov --cov-report=html
      - name: Show the coverage on the run's page
        run: coverage report --format=markdown >>"$GITHUB_STEP_SUMMARY"
      - uses: actions/upload-artifact@v4
        with:
          name: coverage
          path: htmlcov
