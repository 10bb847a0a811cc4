#!/usr/bin/env bash
# Sets ctrain beside PyTorch and ONNX Runtime, and prints the tables. Run nothing else meanwhile.
# Usage: scripts/bench.sh [--avx2] [--rounds N] [--table configs|imported|inference|bf16]... [NET...]
# PYTHON names a Python that has the packages below. Without it, they (about 5 GB) are installed under build/peer.
set -euo pipefail
cd "$(dirname "$0")/.."
readonly PEERS=(torch==2.14.1 timm==1.0.27 onnx==1.22.0 onnxruntime==1.26.0)

scripts/setup.sh build bench
if [ -z "${PYTHON:-}" ]; then
  PYTHON=build/peer/bin/python
  [ -x $PYTHON ] || python3 -m venv build/peer
  echo "Making sure of ${PEERS[*]} in build/peer" >&2
  $PYTHON -m pip install --quiet --disable-pip-version-check "${PEERS[@]}" numpy safetensors
fi
make --silent "-j$(nproc)" all build/release/test/tools/bench_peak >&2
unset OPENBLAS_CORETYPE OPENBLAS_L2_SIZE
exec "$PYTHON" scripts/peer/bench.py "$@"
