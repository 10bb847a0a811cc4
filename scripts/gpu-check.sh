#!/usr/bin/env bash
# Checks ctrain on a real card. docs/gpu.md says what each check shows.
# Usage: scripts/gpu-check.sh [self_test|graphs|resume|sanitizer|parity|cap|speed]...     With none, all of them.
# CTRAIN names the executable (dist/ctrain), PYTHON one with PyTorch (python3), and CARD the card's number (0).
# Exit status: 0 all passed, 1 a check failed, 2 none failed but one could not run.
# shellcheck disable=SC2317 # the checks are called by name
set -uo pipefail
ROOT=$(cd "$(dirname "$0")/.." && pwd)
CTRAIN=$(realpath -m "${CTRAIN:-$ROOT/dist/ctrain}")
readonly PYTHON=${PYTHON:-python3} CARD=${CARD:-0} NOT_RUN=77
readonly ALL=(self_test graphs resume sanitizer parity cap speed) ON_CARD=(--device "cuda:$CARD" --quiet)
export CUDA_DEVICE_ORDER=PCI_BUS_ID # as nvidia-smi counts

stop() {
  echo "gpu-check: $*" >&2
  exit 2
}

cannot_run() {
  echo "$*"
  exit "$NOT_RUN"
}

# make_records PREFIX COUNT: random 3x20x20 images of 4 classes as IDX files. COUNT is below 256.
make_records() {
  local count
  count=$(printf '\\0\\0\\0\\x%02x' "$2")
  { printf '%b' "\0\0\x08\x04$count\0\0\0\x03\0\0\0\x14\0\0\0\x14" && head -c $(($2 * 1200)) /dev/urandom; } >"$1-images"
  { printf '%b' "\0\0\x08\x01$count" && head -c 65536 /dev/urandom | LC_ALL=C tr -dc '\0-\3' | head -c "$2"; } >"$1-labels"
}

train() { "$CTRAIN" -c net.ini "${ON_CARD[@]}" --deterministic "$@" >/dev/null; }

same_bits() { cmp "$1/last.safetensors" "$2/last.safetensors"; }

check_self_test() {
  local precision precisions=(fp32)
  if "$CTRAIN" devices | grep -A 1 "^cuda:$CARD:" | grep bf16 >/dev/null; then precisions+=(tf32 bf16); fi
  for precision in "${precisions[@]}"; do
    echo "$precision:"
    "$CTRAIN" devices --self-test "${ON_CARD[@]}" --precision "$precision" | grep -v 'of its bound$'
  done
}

check_graphs() {
  train -o graphs 2>messages || { cat messages && false; }
  if grep 'without CUDA graphs' messages; then return 1; fi
  CTRAIN_GPU_GRAPHS=0 train -o plain
  same_bits graphs plain
}

check_resume() {
  train -o whole
  train -o halves --stop-at 3
  train -o halves --resume
  same_bits whole halves
}

# Only our own kernels are instrumented; the libraries' would take hours.
check_sanitizer() {
  command -v compute-sanitizer >/dev/null || cannot_run 'compute-sanitizer is not on the PATH; it comes with the Toolkit'
  local tool sanitizer=(compute-sanitizer --error-exitcode 99 --report-api-errors no --kernel-name kns=ctrain_)
  "${sanitizer[@]}" --tool memcheck "$CTRAIN" devices --self-test "${ON_CARD[@]}" | grep -v 'of its bound$'
  for tool in racecheck synccheck; do
    "${sanitizer[@]}" --tool "$tool" "$CTRAIN" -c net.ini "${ON_CARD[@]}" --deterministic -o "$tool"
  done
}

check_parity() {
  "$PYTHON" -c 'import torch, safetensors' || cannot_run "set PYTHON to one that has torch and safetensors"
  "$PYTHON" "$ROOT/scripts/peer/parity.py" --ctrain "$CTRAIN" "$ROOT"/configs/{lenet,leela-6x128}.ini \
    "$ROOT"/scripts/peer/nets/*.ini -- --device "cuda:$CARD"
}

mebibytes_in_use() { nvidia-smi --id="$CARD" --query-gpu=memory.used --format=csv,noheader,nounits; }

# within_cap NET MIB. The cache is empty, so tuning is watched too. Containers hide the figure for one process, so
# this takes the whole card's, and nothing else may start on it meanwhile.
within_cap() {
  local before used peak process
  before=$(mebibytes_in_use)
  peak=$before
  CTRAIN_CACHE_DIR=$PWD/cache-$1 "$CTRAIN" time -c "$ROOT/configs/$1.ini" -b 256 "${ON_CARD[@]}" \
    --memory-limit "$2M" --seconds 2 >/dev/null &
  process=$!
  while kill -0 "$process" 2>/dev/null; do
    used=$(mebibytes_in_use)
    peak=$((used > peak ? used : peak))
  done
  wait "$process"
  echo "$1 took at most $((peak - before)) MiB of a cap of $2"
  ((peak > before && peak - before <= $2))
}

check_cap() {
  command -v nvidia-smi >/dev/null || cannot_run 'nvidia-smi is not on the PATH'
  within_cap caffenet 2800
  within_cap resnet50 4000
}

samples_per_second() {
  sed '/^micro_batches/d' "$ROOT/configs/$1.ini" >"$1.ini"
  "$CTRAIN" time -c "$1.ini" -b 256 --phase "$2" "${ON_CARD[@]}" --json |
    grep -o '"samples_per_second": *[0-9.e+]*' | sed 's/.*: *//'
}

check_speed() {
  local net training inference
  printf '%-14s %12s %12s   records a second, in batches of 256 that are already in memory\n' net training inference
  for net in lenet bigkernel leela-6x128 leela-20x256 resnet50 caffenet; do
    training=$(samples_per_second "$net" train)
    inference=$(samples_per_second "$net" test)
    LC_ALL=C printf '%-14s %12.0f %12.0f\n' "$net" "$training" "$inference"
  done
  awk -v training="$training" -v inference="$inference" 'BEGIN {
    printf "CaffeNet: %.3f s for 20 steps, %.3f s for 50,000 test images\n", 20 * 256 / training, 50000 / inference
    print "Caffe with cuDNN on a K40, reading its data too: 19.2 s and 60.7 s" }'
}

[ $# -gt 0 ] || set -- "${ALL[@]}"
for name; do [[ " ${ALL[*]} " == *" $name "* ]] || stop "there is no check '$name'; choose from: ${ALL[*]}"; done
[ -x "$CTRAIN" ] || stop "$CTRAIN is missing; run 'make dist', or set CTRAIN"
work=$(mktemp -d)
trap 'rm -rf "$work"' EXIT
cd "$work" || exit 2
export CTRAIN_CACHE_DIR=$work/cache
"$CTRAIN" devices | tee devices
grep -q "^cuda:$CARD:" devices || stop "there is no card cuda:$CARD to check"
cp "$ROOT/scripts/gpu-check.ini" net.ini
make_records train 64
make_records test 20

summary=() status=0
for name; do
  printf '\n== %s\n' "$name"
  start=$SECONDS
  (
    set -e
    "check_$name"
  )
  case $? in
    0) verdict=passed ;;
    "$NOT_RUN") verdict='NOT RUN' status=$((status ? status : 2)) ;;
    *) verdict=FAILED status=1 ;;
  esac
  summary+=("$name: $verdict ($((SECONDS - start)) s)")
done
echo
printf '%s\n' "${summary[@]}"
exit $status
