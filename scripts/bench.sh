#!/usr/bin/env bash
# Sets ctrain beside PyTorch and prints the table. Run nothing else meanwhile.
# Usage: scripts/bench.sh [--avx2] [--rounds N] [NET...]
# PYTHON names a Python that has PyTorch. Without it, PyTorch (about 5 GB) is installed under build/peer.
set -euo pipefail
cd "$(dirname "$0")/.."
readonly PEER=torch==2.14.1

scripts/setup.sh build bench
if [ -z "${PYTHON:-}" ]; then
  PYTHON=build/peer/bin/python
  [ -x $PYTHON ] || python3 -m venv build/peer
  echo "Making sure of $PEER in build/peer" >&2
  $PYTHON -m pip install --quiet --disable-pip-version-check $PEER numpy safetensors
fi
make --silent "-j$(nproc)" all build/release/test/tools/bench_peak >&2
unset OPENBLAS_CORETYPE OPENBLAS_L2_SIZE
exec "$PYTHON" scripts/peer/bench.py "$@"
