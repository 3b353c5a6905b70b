# Builds the release files and keeps them as artifacts of the run. It publishes nothing.
name: Packages

on:
  push:
    tags: ["v*"]
  workflow_dispatch:

permissions:
  contents: read

defaults:
  run:
    shell: bash

env:
  RUSTUP_TOOLCHAIN: "1.95"

jobs:
  build:
    strategy:
      fail-fast: false
      matrix:
        include:
          - { os: ubuntu-24.04, target: x86_64-unknown-linux-musl }
          - { os: ubuntu-24.04-arm, target: aarch64-unknown-linux-musl }
          - { os: macos-15-intel, target: x86_64-apple-darwin }
          - { os: macos-15, target: aarch64-apple-darwin }
    runs-on: ${{ matrix.os }}
    timeout-minutes: 90
    env:
      TARGET: ${{ matrix.target }}
    steps:
      - uses: actions/checkout@v5
        with:
          persist-credentials: false
      - uses: actions/setup-python@v6
        with:
          python-version: "3.12"
      - run: rustup toolchain install "$RUSTUP_TOOLCHAIN" --profile minimal --target "$TARGET"
      - run: pip install --requirement packaging/requirements.txt
      - run: packaging/build "$TARGET"
      - name: Take the tour with the wheel
        run: |
          pip install target/dist/*.whl
          longrein --demo -p
          pip uninstall --yes longrein
      - name: Check that the .deb lifts the restriction on user namespaces
        if: runner.os == 'Linux'
        run: |
          sudo sysctl --write kernel.apparmor_restrict_unprivileged_userns=1
          sudo apt-get install --yes ./target/dist/*.deb
          # Without a key, doctor ends with an error.
          { /usr/bin/longrein doctor || true; } | tee "$RUNNER_TEMP/doctor"
          grep 'full, by namespaces' "$RUNNER_TEMP/doctor"
      - uses: actions/upload-artifact@v4
        with:
          name: ${{ matrix.target }}
          path: target/dist
          if-no-files-found: error
