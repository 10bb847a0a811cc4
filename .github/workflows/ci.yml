name: CI

on:
  push:
    branches: [main]
  pull_request:

permissions:
  contents: read

jobs:
  ci:
    runs-on: ubuntu-latest
    # The formatter's version decides what is well formatted, so the distribution is fixed.
    container:
      image: debian:12
      # --init reaps what the tests kill; the sanitizers need ptrace and personality().
      options: --init --cap-add SYS_PTRACE --security-opt seccomp=unconfined
    timeout-minutes: 30
    steps:
      - run: apt-get update && apt-get install --yes --no-install-recommends ca-certificates curl git
      - uses: actions/checkout@v4
      - run: git config --global --add safe.directory "$GITHUB_WORKSPACE"
      - run: scripts/get-mnist.sh || echo "::warning::MNIST could not be fetched; the smoke test uses Fashion-MNIST"
      - run: .ci/run
