# shellcheck shell=bash
# A card is held to the reference on its first use.
# shellcheck source=test/support/gpu.sh
. "$ROOT/test/support/gpu.sh"

readonly CHECKING='against the reference, as this is its first use'

use_new_card() {
  use_stand_ins
  rm cache/cards
  tiny_config >net.ini
}

runs() {
  rm -rf run
  trains run --steps 1 --deterministic "$@"
}

test_the_verdict_lasts_while_the_card_precision_and_libraries_do() {
  use_new_card
  runs
  assert_contains stderr "$CHECKING" ', 0 failed' 'device: cuda:0'
  note "$(grep 'checks in' stderr)"
  runs
  assert_lacks stderr "$CHECKING"
  export STAND_IN_FAULT=cuGraphLaunch # ends each of the next checks before its verdict
  local command=("$CTRAIN" -c net.ini -o other --device cuda --deterministic) change
  fails_with 1 "$CHECKING" "${command[@]}" --precision tf32
  for change in STAND_IN_SERIAL=1 STAND_IN_CUDNN=99900 STAND_IN_DRIVER=99000; do
    fails_with 1 "$CHECKING" env "$change" "${command[@]}"
  done
  assert_equal "$(find cache/cards -type f | wc -l)" 1 # a test that did not end is no verdict
}

test_a_card_with_a_wrong_kernel_never_trains_tests_or_predicts() {
  use_new_card
  STAND_IN_FAULT=norm_backward runs
  assert_contains stderr 'using the CPU, since the GPU is unusable' 'gave a wrong result: in norm_backward' 'device: CPU'
  fails_with 1 'gave a wrong result: in norm_backward' "$CTRAIN" -c net.ini -o other --device cuda
  assert_lacks stderr "$CHECKING"
  [ ! -e other/last.safetensors ] || fail "it trained"
  fails_with 1 'gave a wrong result' "$CTRAIN" test -w run/last.safetensors --device cuda
  fails_with 1 'gave a wrong result' "$CTRAIN" predict -w run/last.safetensors --device cuda test-images
}

test_a_wrong_library_is_found_and_a_refused_engine_is_no_fault() {
  use_new_card
  STAND_IN_FAULT=wrong_result fails_with 1 'in conv_forward by cudnn-' "$CTRAIN" -c net.ini -o run --device cuda
  rm -r cache/cards
  STAND_IN_FAULT=cudnnBackendExecute STAND_IN_FAULTS=1 STAND_IN_STATUS=4000 runs --device cuda
  assert_contains stderr 'An algorithm is passed over' ', 0 failed'
}

test_the_whole_self_test_replaces_a_verdict_and_a_damaged_one_is_taken_anew() {
  if is_sanitized; then skip "too slow under the sanitizers"; fi
  use_new_card
  export STAND_IN_ENGINES=1
  STAND_IN_FAULT=add runs
  assert_contains stderr 'device: CPU'
  succeeds "$CTRAIN" devices --self-test --device cuda
  runs --device cuda
  assert_lacks stderr "$CHECKING"
  truncate -s 40 cache/cards/*.json
  runs --device cuda
  assert_contains stderr "$CHECKING"
}

test_a_dry_run_passes_the_check() {
  use_new_card
  STAND_IN_DRY=1 runs --device cuda
  assert_contains stderr "$CHECKING" ', 0 failed'
}
