#!/usr/bin/env bash
# Prints the calls of one training step on a described H100, and the bytes that they move. It needs no card: the step is
# recorded through the stand-ins that `make test-programs` builds. docs/gpu.md says what is counted.
# Usage: scripts/gpu-trace.sh [--calls] CONFIG [FLAGS OF `ctrain time`]...     --calls lists every call, in order.
# CTRAIN names the executable (./ctrain), and BUILD its build folder (build/release).
set -euo pipefail
ROOT=$(cd "$(dirname "$0")/.." && pwd)
readonly CTRAIN=${CTRAIN:-$ROOT/ctrain} STAND_INS=${BUILD:-$ROOT/build/release}/test/gpu/stand_in

stop() {
  echo "gpu-trace: $*" >&2
  exit 2
}

every_call=false
if [ "${1-}" = --calls ]; then every_call=true && shift; fi
[ $# -gt 0 ] || stop 'usage: scripts/gpu-trace.sh [--calls] CONFIG [FLAGS]...'
[ -f "$STAND_INS/stand_in.so" ] || stop "run 'make all test-programs' with the CUDA Toolkit and cuDNN 9.8 or later"
work=$(mktemp -d)
trap 'rm -rf "$work"' EXIT

CTRAIN_CUDA_PATH=$STAND_INS CTRAIN_CACHE_DIR=$work CTRAIN_GPU_GRAPHS=1 STAND_IN_TRACE=$work/trace STAND_IN_DRY=1 \
  STAND_IN_MULTIPROCESSORS=132 STAND_IN_MIB=${STAND_IN_MIB:-81000} \
  "$CTRAIN" time --device cuda --deterministic --quiet --seconds 0.001 -c "$@" >/dev/null

export LC_ALL=C
if $every_call; then
  printf '%-24s %12s\n' call bytes
  awk '{ printf "%-24s %12.0f\n", $1, $2; all += $2 } END { printf "%-24s %12.0f\n", "total", all }' "$work/trace"
  exit
fi
printf '%-24s %6s %12s\n' call count MB
awk '{ calls[$1]++; bytes[$1] += $2 }
  END { for (name in calls) printf "%-24s %6d %12.1f\n", name, calls[name], bytes[name] / 1e6 }' "$work/trace" |
  sort -k 3,3nr -k 1,1
awk '{ all += $2 } END { printf "%-24s %6d %12.1f\n", "total", NR, all / 1e6 }' "$work/trace"
