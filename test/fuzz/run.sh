#!/usr/bin/env bash
# Builds and runs the fuzzers under ASan and UBSan. Needs clang.
# Usage: test/fuzz/run.sh [--cpu-seconds N] [NAME...]
# Without a time, each makes a short seeded run from fresh seeds. With one, it keeps its corpus for the next run.
# An input that breaks something is saved under build/fuzz/; give its name to the fuzzer to see the fault again.
set -euo pipefail
ROOT=$(cd "$(dirname "$0")/../.." && pwd)
TOOLS=$ROOT/build/fuzz/test/tools
cd "$ROOT"
# shellcheck source=test/fuzz/seeds.sh
source test/fuzz/seeds.sh

seconds=
if [ "${1:-}" = --cpu-seconds ]; then
  seconds=$2
  shift 2
fi
if [ $# = 0 ]; then
  for source in test/fuzz/fuzz_*.c; do set -- "$@" "$(basename "${source/fuzz_/}" .c)"; done
fi

fuzz() {
  local corpus=build/fuzz/corpus/$1 status=0
  local command=("build/fuzz/test/fuzz/fuzz_$1" -max_len=8192 -malloc_limit_mb=256 "-artifact_prefix=build/fuzz/$1-")
  [ "$1" != onnx ] || command+=(-max_len=24576)
  if [ -z "$seconds" ]; then
    corpus=$corpus-short
    rm -rf "$corpus"
    # A sound set of Leela Zero weights takes as long as a thousand other inputs.
    command+=(-seed=1 "-runs=$([ "$1" = leelaz ] && echo 200 || echo 10000)")
  fi
  mkdir -p "$corpus"
  (cd "$corpus" && "seeds_$1")
  # The limit is on CPU time, so that a busy machine fuzzes no less.
  { (ulimit -c 0 && ulimit -St "${seconds:-unlimited}" && exec "${command[@]}" "$corpus"); } >"build/fuzz/$1.log" 2>&1 ||
    status=$?
  if [ $status = 0 ] || { [ -n "$seconds" ] && [ $status = $((128 + $(kill -l XCPU))) ]; }; then
    echo "ok   fuzz_$1 ($(grep -a '^#[0-9]' "build/fuzz/$1.log" | tail -n 1 | awk '{print substr($1, 2) " inputs, " $4 " edges"}'))"
  else
    grep -av '^#[0-9]' "build/fuzz/$1.log" | tail -n 60
    echo "FAIL fuzz_$1"
    return 1
  fi
}

[[ " $* " != *' datum '* ]] || make --silent VARIANT=fuzz build/fuzz/test/tools/make_encoded_datums
make --silent VARIANT=fuzz "${@/#/build/fuzz/test/fuzz/fuzz_}"
result=0
for name; do fuzz "$name" || result=1; done
exit $result
