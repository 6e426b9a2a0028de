name: CI

on:
  push:
    branches: [main]
  pull_request:

permissions:
  contents: read

jobs:
  check:
    runs-on: ubuntu-latest
    timeout-minutes: 45
    steps:
      - uses: actions/checkout@v5
        with:
          persist-credentials: false
          fetch-depth: 0  # the upgrade test installs the released versions from the history
      # Both go on the PATH. The last is `python3`, so the tests run on the oldest supported version,
      # while `sam build` and the emulators find python3.13.
      - uses: actions/setup-python@v6
        with:
          python-version: |
            3.13
            3.11
      - run: .ci/run
