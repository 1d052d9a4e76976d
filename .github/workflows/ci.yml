name: ci

on:
  push:
    branches: [main]
  pull_request:

permissions:
  contents: read

jobs:
  processes:
    runs-on: ubuntu-24.04
    timeout-minutes: 60
    steps:
      - uses: actions/checkout@v4
        with:
          fetch-depth: 0 # the tests build the last release
      - uses: actions/setup-go@v5
        with:
          go-version-file: go.mod
      - run: make vuln dist
      # The lab needs root to give each replica a host name. It comes last, since it leaves its files to root.
      - run: sudo git config --global --add safe.directory "$PWD"
      - run: sudo --preserve-env=PATH env "PATH=$PATH" .ci/run

  official-images:
    runs-on: ubuntu-24.04
    timeout-minutes: 180
    strategy:
      fail-fast: false
      matrix:
        version: ["24.8", "25.3", "25.8", "26.3", "26.7", "26.8", latest]
    steps:
      - uses: actions/checkout@v4
        with:
          fetch-depth: 0 # the tests build the last release
      - uses: actions/setup-go@v5
        with:
          go-version-file: go.mod
      - run: make test-containers
        env:
          KEEPERMIG_LAB_VERSION: ${{ matrix.version }}
