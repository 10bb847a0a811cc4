# shellcheck shell=bash
# For the tests in test/gpu/. stand_in/stand_in.h lists the variables that describe the card.

# Makes ctrain load the stand-ins, which add their counters to ./card.json whenever a process ends.
use_stand_ins() {
  "$CTRAIN" devices --json 2>/dev/null >build.json || true
  [ "$(quick_jq -r .toolkit build.json)" != null ] || skip "needs a build with the CUDA Toolkit"
  [ -f "$BUILD/test/gpu/stand_in/stand_in.so" ] || skip "needs cuDNN 9.8 or later, which can plan without a card"
  export CTRAIN_CUDA_PATH=$BUILD/test/gpu/stand_in STAND_IN_REPORT=$PWD/card.json CTRAIN_CACHE_DIR=$PWD/cache
  export STAND_IN_ENGINES=2
  mkdir -p cache "$XDG_CACHE_HOME/cards"
  ln -sfT "$XDG_CACHE_HOME/cards" cache/cards # all tests share the verdicts of a card's first use
  export ASAN_OPTIONS=$ASAN_OPTIONS:detect_leaks=0 # the real cuDNN does not free all that it takes
}

# Writes net.ini and its data.
write_residual_net() {
  cp "$ROOT/scripts/gpu-check.ini" net.ini
  make_idx train 40 3x20x20 4 1
  make_idx test 13 3x20x20 4 2
}

# trains FOLDER FLAGS...
trains() { succeeds "$CTRAIN" -c net.ini --threads 1 -o "$@"; }

# assert_same_training EXPECTED ACTUAL SHARE: no tensor of the two runs differs by more than this share of the way that
# it has come from the run in start/.
assert_same_training() {
  local run
  for run in start "$1" "$2"; do
    succeeds "$CTRAIN" export -w "$run/last.safetensors" --format safetensors -o "$run.safetensors"
  done
  "$TOOLS/compare_safetensors" start.safetensors "$1.safetensors" "$2.safetensors" >difference.json
  note "$2 against $1: $(cat difference.json)"
  assert_json difference.json ".[0] | .blobs > 0 and .share <= $3"
}

final_loss() { quick_jq -s 'map(select(.phase == "test"))[-1].loss' "$1/metrics.jsonl"; }
