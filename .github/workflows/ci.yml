name: CI

on:
  push:
    branches: [main]
  pull_request:

permissions:
  contents: read

concurrency:
  group: ${{ github.workflow }}-${{ github.ref }}
  cancel-in-progress: true

jobs:
  ci:
    runs-on: ubuntu-24.04
    timeout-minutes: 60
    steps:
      - uses: actions/checkout@v4
        with:
          persist-credentials: false
          # The tests upgrade from the last release's chart.
          fetch-depth: 0
      # etcd and Jaeger are built with Go, once for each pin.
      - uses: actions/setup-go@v5
        with:
          go-version: stable
          cache: false
      - uses: actions/cache@v4
        with:
          path: ~/.cache/quintet
          key: programs-${{ runner.os }}-${{ runner.arch }}-${{ hashFiles('e2e/src/programs/pins.rs') }}
      - uses: actions/cache@v4
        with:
          path: |
            ~/.cargo/registry
            target
          key: cargo-${{ runner.os }}-${{ runner.arch }}-${{ hashFiles('Cargo.lock', 'rust-toolchain.toml') }}
      - name: Lint and test
        run: .ci/run

  # These runners have cgroup v2, where .ci/run leaves the node tier out.
  node:
    runs-on: ubuntu-24.04
    timeout-minutes: 60
    steps:
      - uses: actions/checkout@v4
        with:
          persist-credentials: false
      - uses: actions/setup-go@v5
        with:
          go-version: stable
          cache: false
      - run: kind create cluster --kubeconfig kind.kubeconfig
      - run: cargo xtask test --kubeconfig kind.kubeconfig --load-image "kind load image-archive"
