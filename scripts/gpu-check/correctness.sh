# shellcheck shell=bash disable=SC2154 # the parts share their variables
# The checks of results: self_test, graphs, resume, parity and sanitizer.

readonly TRAIN=("$CTRAIN" -c net.ini "${ON_CARD[@]}" --deterministic)

# random_bytes COUNT BELOW SEED: the same on every machine, so that a run can be repeated without the card.
random_bytes() {
  printf '%b' "$(awk -v count="$1" -v below="$2" -v x="$3" 'BEGIN {
    while (count--) { x = x * 48271 % 2147483647; printf "\\x%02x", x % below } }')"
}

# make_records PREFIX COUNT: 3x20x20 images of 4 classes as IDX files. COUNT is below 256.
make_records() {
  local count
  count=$(printf '\\0\\0\\0\\x%02x' "$2")
  { printf '%b' "\0\0\x08\x04$count\0\0\0\x03\0\0\0\x14\0\0\0\x14" && random_bytes $(($2 * 1200)) 256 "$2"; } >"$1-images"
  { printf '%b' "\0\0\x08\x01$count" && random_bytes "$2" 4 $(($2 + 1000)); } >"$1-labels"
}

write_small_net() {
  cp "$ROOT/scripts/gpu-check.ini" net.ini
  make_records train 64
  make_records test 20
}

# Prints the tensors of a run's checkpoint, without the header.
tensors() { tail -c +$((9 + $(od -An -tu8 -N8 "$1/last.safetensors"))) "$1/last.safetensors"; }

# same_bits RUN RUN EARLIER: a card that computes nothing would agree with itself too, but not leave the earlier state.
same_bits() {
  if ! run_for 500 cmp "$1/last.safetensors" "$2/last.safetensors"; then
    blame "$1 against $2"
    attach "$MOST_LOG_BYTES" "$1/metrics.jsonl" "$2/metrics.jsonl"
  elif [ ! -s "$3/last.safetensors" ] || cmp -s <(tensors "$1") <(tensors "$3"); then
    failed 'the steps changed no weight'
  fi
}

check_self_test() {
  local -x CTRAIN_CACHE_DIR=$PWD/cache-self-test # a verdict that ctrain keeps must not stop the later checks
  local precision
  for precision in "${precisions[@]}"; do
    attempt "$precision" "$([ "$precision" = "${precisions[-1]}" ] && echo 100 || echo 55)" \
      "$CTRAIN" devices --self-test "${ON_CARD[@]}" --precision "$precision" && remark "$(tail -n 1 output)"
  done
}

check_graphs() {
  rm -rf graphs plain start
  attempt 'with graphs' 70 env CUDA_LOG_FILE=stderr "${TRAIN[@]}" -o graphs
  attempt 'without graphs' 80 env CTRAIN_GPU_GRAPHS=0 "${TRAIN[@]}" -o plain
  ((verdict == 0)) && attempt 'no steps' 100 "${TRAIN[@]}" -o start --steps 0 && same_bits graphs plain start
}

check_resume() {
  rm -rf whole halves halves.before
  attempt 'the whole run' 70 "${TRAIN[@]}" -o whole &&
    attempt 'the first half' 60 "${TRAIN[@]}" -o halves --stop-at 3 || return
  cp -r halves halves.before
  attempt 'the second half' 100 "${TRAIN[@]}" -o halves --resume || return
  grep -q 'resuming from .* at step 3$' output || failed 'the second half did not start at step 3'
  same_bits whole halves halves.before
}

# Sets $torch to "card" or "cpu", or says why there is none.
find_torch() {
  [ -z "${torch:-}" ] || return 0
  if run 60 "$PYTHON" -c 'import sys, torch
print(sys.version, sys.executable, "PyTorch", torch.__version__, "CUDA", torch.version.cuda, sep="\n")
print("sees cards:", torch.cuda.is_available())'; then
    torch=$(grep -q '^sees cards: True' output && echo card || echo cpu)
  elif ((status == OUT_OF_TIME)); then
    blame 'import torch'
  else
    not_run "set PYTHON to one that has PyTorch: $(complaint)"
  fi
}

# parity PERCENT STEPS CONFIG...
parity() {
  local config command=("$PYTHON" "$ROOT/scripts/peer/parity.py" --ctrain "$CTRAIN" --steps "$2")
  if run "$1" "${command[@]}" "${@:3}" -- "${ON_CARD[@]}"; then
    remark_on_warnings parity.py
    return
  fi
  config=$(sed -n '/FAILED/ { s/\.ini: .*/.ini/p; q }' output)
  if [ -z "$config" ]; then
    blame parity.py
  else
    failed "$(grep -a -m 1 FAILED output | sed 's,^.*/\([^/]*\.ini: \),\1,')"
    rerun "${command[@]}" "$config" -- "${ON_CARD[@]}"
  fi
}

check_parity() {
  find_torch || return
  parity 70 2 "$ROOT/configs/lenet.ini" "$ROOT"/scripts/peer/nets/*.ini
  # Over two steps, rounding alone moves this deep net too far to judge.
  parity 100 1 "$ROOT/configs/leela-6x128.ini"
}

# sanitize TOOL PERCENT COMMAND...: only our own kernels are instrumented; the libraries' would take hours.
sanitize() {
  local what="$1 of ${4/-c/training}"
  run "$2" "$sanitizer" --tool "$1" --error-exitcode 99 --report-api-errors no --target-processes application-only \
    --kernel-name kns=ctrain_ "${@:3}"
  if grep -aq 'Device not supported' output; then
    not_run "$what: compute-sanitizer does not support this device"
  elif ((status == 99)) || grep -aqE 'SUMMARY: [1-9]' output; then
    failed "$what: $(grep -a -m 1 '^=========.* \(at\|in\) ' output) $(grep -a -m 1 SUMMARY output)"
  elif grep -aqE '^=========.*(Invalid|Error|Race|Barrier)' output; then # it may have been killed since
    failed "$what: $(grep -aE -m 1 '^=========.*(Invalid|Error|Race|Barrier)' output)"
  elif ((status != 0)); then
    blame "$what"
  elif grep -aqE 'SUMMARY: 0 (errors|hazards)' output; then
    remark "$what: clean"
  else
    failed "$what: compute-sanitizer gave no summary"
  fi
}

check_sanitizer() {
  local sanitizer tool
  sanitizer=$(PATH=$PATH:${CUDA_HOME:-/usr/local/cuda}/bin command -v compute-sanitizer) ||
    not_run 'compute-sanitizer is not on the PATH; it comes with the Toolkit' || return
  rm -rf unwatched memcheck racecheck synccheck
  # What ctrain does only on a card's first use should not happen under the sanitizer.
  attempt 'without the sanitizer' 30 "${TRAIN[@]}" -o unwatched --steps 1
  for tool in memcheck racecheck synccheck; do sanitize $tool 40 "${TRAIN[@]}" -o $tool; done
  sanitize memcheck 100 "$CTRAIN" devices --self-test "${ON_CARD[@]}"
}
