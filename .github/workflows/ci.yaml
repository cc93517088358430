name: CI

on:
  push:
    branches: [main]
  pull_request:
  workflow_call:

permissions:
  contents: read

concurrency:
  group: ${{ github.workflow }}-${{ github.ref }}
  cancel-in-progress: true

jobs:
  test:
    runs-on: ubuntu-24.04
    container:
      image: python:3.11-bookworm
      options: --init
    timeout-minutes: 45
    steps:
      - uses: actions/checkout@v4
        with:
          fetch-depth: 0  # the upgrade tests run the last release from the history
      - run: git config --global --add safe.directory "$GITHUB_WORKSPACE"
      - run: .ci/run

  kind:
    runs-on: ubuntu-24.04
    timeout-minutes: 30
    steps:
      - uses: actions/checkout@v4
      - uses: helm/kind-action@v1
        with:
          install_only: true
      - run: hack/kind-up
      - run: hack/test tests/e2e/test_installed.py --numprocesses=0 --kubeconfig=out/kind.kubeconfig
      - if: failure()
        run: >-
          kubectl --kubeconfig=out/kind.kubeconfig --namespace=wattshed-system
          logs --selector=app.kubernetes.io/name=wattshed --tail=-1
