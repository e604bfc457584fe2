# Linted, but never run. See docs/development.md.
name: ci

on:
  push:
    branches: [main]
  pull_request:

permissions: {}

concurrency:
  group: ci-${{ github.ref }}
  cancel-in-progress: true

jobs:
  linux:
    name: Linux
    runs-on: ubuntu-24.04
    timeout-minutes: 60
    permissions:
      contents: read
    steps:
      - uses: actions/checkout@de0fac2e4500dabe0009e67214ff5f5447ce83dd # v6.0.2
        with:
          persist-credentials: false
      - name: Allow user namespaces, for bubblewrap and the agent rig
        run: sudo sysctl kernel.apparmor_restrict_unprivileged_userns=0
      - name: Install micromamba, for the servers that tests start
        run: |
          "$CONDA/bin/conda" create --yes --quiet --prefix "$RUNNER_TEMP/micromamba" \
            --override-channels --channel conda-forge micromamba
          sudo ln -s "$RUNNER_TEMP/micromamba/bin/micromamba" /usr/local/bin/
      # One test runs cron, which needs root.
      - name: Lint and test
        run: sudo env "PATH=$PATH" "RUSTUP_HOME=$HOME/.rustup" .ci/run

  macos:
    name: macOS
    runs-on: macos-15
    timeout-minutes: 60
    permissions:
      contents: read
    steps:
      - uses: actions/checkout@de0fac2e4500dabe0009e67214ff5f5447ce83dd # v6.0.2
        with:
          persist-credentials: false
      # The real tier needs Linux's sandboxes, so only the plain tests run here.
      - name: Test
        run: cargo test --locked --no-fail-fast
