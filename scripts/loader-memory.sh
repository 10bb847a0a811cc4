#!/usr/bin/env bash
# Trains a tiny net on some data and on ten times as much, and fails if memory grows with the data or with the steps.
# Usage: scripts/loader-memory.sh lmdb [RECORDS [STEPS]]     65,000 records of 3 KB; needs 3 GB under TMPDIR
#        scripts/loader-memory.sh leela PREFIX [STEPS]       the chunks PREFIX*
# Run `make test-programs` first.
set -euo pipefail
BUILD=${BUILD:-$(dirname "$0")/../build/release}
readonly HEAP_KIB=64 # the heap settles by a few pages as log lines of new lengths pass through malloc
scratch=$(mktemp -d)
trap 'rm -rf "$scratch"' EXIT

# measure NAME STEPS: trains on the data of that name and prints the peak in KiB.
measure() {
  "$BUILD/test/tools/peak_memory" "$scratch/peak" "$BUILD/ctrain" -c "$scratch/net.ini" --data "$scratch/$1" --steps "$2" \
    --set train.log_every=$(($2 / 100)) -o "$scratch/$1.run" --device cpu --threads 1 --deterministic --quiet >&2
  cat "$scratch/peak"
}

# write_net FORMAT OUTPUTS TARGET
write_net() {
  printf '%s\n' '[train]' batch_size=64 learning_rate=0.001 '[data]' "format=$1" scale=0.004 "${@:4}" \
    '[pool]' type=avg_pool global=true '[fc]' type=dense "units=$2" '[cross_entropy]' type=softmax_loss "target=$3" \
    >"$scratch/net.ini"
}

check_lmdb() {
  local records=${1:-65000} steps=${2:-20000} small large first last
  "$BUILD/test/tools/make_lmdb" "$scratch/small" "$records:3x32x32:sorted"
  "$BUILD/test/tools/make_lmdb" "$scratch/large" "$((10 * records)):3x32x32:sorted"
  write_net lmdb 10 label
  small=$(measure small "$steps")
  large=$(measure large "$steps")
  # Medians, since a sample may catch a round while it loads.
  read -r first last < <(jq -rs 'map(.memory_bytes / 1024) | "\(.[:10] | sort[5]) \(.[-10:] | sort[5])"' \
    "$scratch/large.run/metrics.jsonl")
  echo "peak: $small KiB for $records records, $large KiB for ten times as many"
  echo "in use: $first KiB in the first tenth of $steps steps, $last KiB in the last"
  ((large - small <= 16384 && last <= first + HEAP_KIB))
}

check_leela() {
  local steps=${2:-15000} small large copy
  mkdir "$scratch"/{small,large}
  cp "$1"* "$scratch/small"
  for copy in {0..9}; do cp -rl "$scratch/small" "$scratch/large/$copy"; done
  write_net leela 362 policy test_share=0
  small=$(measure small "$steps")
  large=$(measure large "$steps")
  echo "peak: $small KiB for these chunks, $large KiB for ten copies"
  ((10 * large <= 11 * small))
}

case ${1:-}:$# in
  lmdb:[123] | leela:[23]) "check_$1" "${@:2}" ;;
  *) sed -n '2,5s/^# //p' "$0" >&2 && exit 2 ;;
esac
