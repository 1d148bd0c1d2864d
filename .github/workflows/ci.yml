name: CI

on:
  push:
    branches: [main]
  pull_request:

permissions:
  contents: read

concurrency:
  group: ci-${{ github.ref }}
  cancel-in-progress: true

jobs:
  linux:
    runs-on: ubuntu-24.04
    timeout-minutes: 90
    container:
      # The scripts install their packages under Debian 12's names.
      image: debian:12
      # The tests put each agent in a network namespace, which a plain container may not make. Some of them kill a
      # daemon, whose children an init process must then reap.
      options: --privileged --init
    steps:
      - run: apt-get update && apt-get install -y --no-install-recommends ca-certificates git python3
      - uses: actions/checkout@v5
      # The checkout belongs to the runner's user, and scripts/lint asks git for the project's files.
      - run: git config --global --add safe.directory "$GITHUB_WORKSPACE"
      # llama-server, Crush and actionlint come from conda-forge.
      - uses: mamba-org/setup-micromamba@v2
        with:
          init-shell: none
      - run: .ci/run

  macos:
    runs-on: macos-26
    timeout-minutes: 90
    steps:
      - uses: actions/checkout@v5
      - run: scripts/test
