# shellcheck shell=bash
# Our own kernels: as nvcc compiles them, and as the host runs the same source.
# shellcheck source=test/support/gpu.sh
. "$ROOT/test/support/gpu.sh"

test_kernels_compile_for_every_target_without_spills() {
  use_stand_ins
  local log=$BUILD/test/gpu/ptxas.log target targets kernels
  read -r _ targets <"$log"
  kernels=$(grep -o "entry function '[a-z0-9_]*'" "$log" | sort -u | wc -l)
  [ "$kernels" -gt 0 ] || fail "ptxas reported no kernels"
  [ -n "$targets" ] || fail "the log names no target"
  for target in $targets; do
    assert_equal "$(grep -c "Compiling entry function .* for 'sm_$target'" "$log")" "$kernels"
  done
  assert_equal "$(grep spill "$log" | sort -u | xargs)" '0 bytes stack frame, 0 bytes spill stores, 0 bytes spill loads'
  note "$kernels kernels for $targets"
}

# matches_reference PRECISION SEED CASES
matches_reference() {
  use_stand_ins
  if is_sanitized; then set -- "$1" "$2" 9; fi
  STAND_IN_ENGINES=1 "$BUILD/test/gpu/self_test" "$@" >stdout || fail "$(grep -A 1 FAILED stdout)"
  assert_json card.json '.[0] | .convolutions > 0 and .gemms > 0 and .bytes == 0'
  grep -qE '(^| )[1-9][0-9]+ checks, 0 failed' stdout || fail "too few checks: $(tail -n 1 stdout)"
  note "$(tail -n 1 stdout)"
}

test_fp32_matches_the_reference() { matches_reference fp32 1 18; }

# A missing barrier may show in only one order of the threads.
test_bf16_matches_the_reference_with_threads_reversed() { STAND_IN_REVERSED=1 matches_reference bf16 2 18; }

# These sum each record apart, and only large cases give a record several blocks, or a block to one value.
test_sums_by_record_over_many_blocks_match_the_reference() {
  use_stand_ins
  if is_sanitized; then skip "too slow under the sanitizers"; fi
  local operation
  for operation in combine_backward group_norm scale_backward; do
    STAND_IN_MULTIPROCESSORS=132 "$BUILD/test/gpu/self_test" bf16 1 32 $operation large >stdout || fail "$(cat stdout)"
  done
  assert_json card.json 'length == 3 and all(.largest_grid > 50)'
}

# Only large cases give a mask several chunks.
test_heads_of_large_masks_match_the_reference() {
  use_stand_ins
  if is_sanitized; then skip "too slow under the sanitizers"; fi
  local operation
  for operation in pixel_loss dice_loss; do
    STAND_IN_MULTIPROCESSORS=132 "$BUILD/test/gpu/self_test" bf16 1 16 $operation large >stdout || fail "$(cat stdout)"
  done
  assert_json card.json 'length == 2 and all(.largest_grid > 10)'
}

# Blocks add up their sums in a tree. A large case here has over twenty in a column, which takes two levels.
test_sums_over_many_blocks_match_the_reference() {
  use_stand_ins
  if is_sanitized; then skip "too slow under the sanitizers"; fi
  local reversed
  for reversed in 0 1; do
    STAND_IN_REVERSED=$reversed STAND_IN_MULTIPROCESSORS=132 "$BUILD/test/gpu/self_test" bf16 1 16 moments large >stdout ||
      fail "$(cat stdout)"
  done
  assert_json card.json 'length == 2 and all(.largest_grid > 140)' # at most seven blocks share a row
}
