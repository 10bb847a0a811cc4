# shellcheck shell=bash
# Algorithms are timed on the card, and one that is refused or wrong is passed over before step 1.
# shellcheck source=test/support/gpu.sh
. "$ROOT/test/support/gpu.sh"

readonly ON_GPU=(--device cuda --precision fp32 --steps 3)

# Leaves the run that the card must match in cpu/, and the card's verdict in the cache, where no planted fault meets it.
start_net() {
  use_stand_ins
  write_residual_net
  trains start "${ON_GPU[@]}" --deterministic --steps 0
  trains cpu --device cpu --deterministic --steps 3
}

# The algorithms in a run's checkpoint, a line each.
choices() { head -c $((8 + $(header_bytes "$1/last.safetensors"))) "$1/last.safetensors" | grep -ao ': cu[a-z0-9.-]*'; }

test_the_tuner_goes_on_after_any_status_from_one_engine() {
  start_net
  local code
  for code in 3000 4000 5003; do
    rm -f cache/tuning-*
    STAND_IN_FAULT=cudnnBackendExecute STAND_IN_FAULTS=1 STAND_IN_STATUS=$code trains "run-$code" "${ON_GPU[@]}"
    assert_contains stderr 'cudnnBackendExecute: CUDNN_STATUS_' 'does not run in the' 'Tuned in'
    assert_same_training cpu "run-$code" 1e-3
  done
}

test_an_engine_whose_notes_cannot_be_read_is_left_out() {
  start_net
  STAND_IN_FAULT=cudnnBackendGetAttribute STAND_IN_FAULTS=1 trains run "${ON_GPU[@]}" --deterministic
  [ "$(choices run)" != "$(choices start)" ] || fail "the engine is still chosen"
  assert_same_training cpu run 1e-3
}

test_a_fixed_choice_that_is_refused_or_wrong_is_replaced() {
  start_net
  local fault
  for fault in 'cudnnBackendExecute:does not run' 'wrong_result:gives a wrong result'; do
    rm -rf run
    STAND_IN_FAULT=${fault%:*} STAND_IN_FAULTS=1 trains run "${ON_GPU[@]}" --deterministic
    assert_contains stderr "${fault#*:}" 'will not be used there'
    [ "$(choices run)" != "$(choices start)" ] || fail "${fault%:*} changed no choice"
    assert_same_training cpu run 1e-3
  done
}

test_a_gradient_is_added_by_ctrain_where_cudnn_refuses_to() {
  start_net
  export STAND_IN_FAULT=beta_1
  trains tuned "${ON_GPU[@]}"
  trains fixed "${ON_GPU[@]}" --deterministic
  assert_contains stderr 'does not run in the data_gradient pass of tower.'
  local run
  for run in tuned fixed; do
    choices $run | grep -q cudnn-added || fail "$run has only $(choices $run | sort -u | xargs)"
    assert_same_training cpu $run 1e-3
  done
  if choices start | grep -q cudnn-added; then fail "a last resort was taken without need"; fi
}

test_a_cached_or_stored_choice_that_is_refused_is_replaced() {
  start_net
  trains halves "${ON_GPU[@]}" --stop-at 1
  export STAND_IN_FAULT=cudnnBackendExecute STAND_IN_FAULTS=1
  trains cached "${ON_GPU[@]}"
  assert_lacks stderr 'Timing the algorithms'
  assert_contains stderr 'does not run in the'
  assert_same_training cpu cached 1e-3
  trains halves "${ON_GPU[@]}" --resume
  assert_contains stderr 'does not run in the' 'chosen anew'
  assert_same_training cpu halves 1e-3
}

test_a_pass_with_no_working_algorithm_is_named_and_not_remembered() {
  start_net
  STAND_IN_FAULT=cudnnBackendExecute fails_with 1 'has no working algorithm for the' "$CTRAIN" -c net.ini -o run "${ON_GPU[@]}"
  trains run "${ON_GPU[@]}"
  assert_same_training cpu run 1e-3
}

test_a_cached_choice_that_has_become_wrong_never_trains() {
  start_net
  trains healthy "${ON_GPU[@]}"
  STAND_IN_FAULT=wrong_result fails_with 1 'has no working algorithm' "$CTRAIN" -c net.ini -o run "${ON_GPU[@]}"
  assert_contains stderr 'gives a wrong result'
  assert_lacks stderr 'Timing the algorithms'
}

test_a_want_of_memory_is_not_remembered() {
  start_net
  STAND_IN_FAULT=cudnnBackendExecute STAND_IN_FAULTS=1 STAND_IN_STATUS=4004 trains starved "${ON_GPU[@]}"
  assert_contains stderr 'does not run in the'
  trains run "${ON_GPU[@]}"
  assert_contains stderr 'Timing the algorithms of 1 convolution pass;'
  assert_json cache/tuning-*.json '[.[0].problems[][]] | all'
}

test_an_engine_that_cannot_be_recorded_gives_way_to_one_that_can() {
  start_net
  sed -i 's/^filters = 16/filters = 12/; /^\[grouped\]/,/^$/{/^groups/d}; /^shape = 36x/d' net.ini # every pass then has a padded form too
  trains before "${ON_GPU[@]}" --deterministic
  STAND_IN_FAULT=captured STAND_IN_FAULTS=1 trains run "${ON_GPU[@]}" --deterministic
  assert_lacks stderr 'without CUDA graphs'
  [ "$(choices run)" != "$(choices before)" ] || fail "the engine is still chosen"
}

test_a_card_on_which_no_engine_can_be_recorded_trains_without_graphs() {
  start_net
  rm cache/cards
  export STAND_IN_FAULT=captured
  trains tuned "${ON_GPU[@]}"
  assert_contains stderr ', 0 failed' 'going on without CUDA graphs'
  assert_same_training cpu tuned 1e-3
  trains fixed "${ON_GPU[@]}" --deterministic
  assert_equal "$(choices fixed)" "$(choices start)"
}

test_a_step_that_cannot_be_recorded_runs_without_graphs() {
  start_net
  STAND_IN_FAULT=long_graph trains run "${ON_GPU[@]}" --deterministic
  assert_contains stderr 'going on without CUDA graphs'
  assert_json card.json '.[-1].graph_launches == 0'
  assert_same_training cpu run 1e-3
}

# On the stand-in's clock a call takes some microseconds in a graph, and a millisecond outside one.
test_the_tuner_times_what_a_step_runs_by_the_cards_clock() {
  use_stand_ins
  write_residual_net
  export STAND_IN_DRY=1
  local command=("$CTRAIN" time -c net.ini --device cuda --seconds 0.001)
  CTRAIN_CACHE_DIR=recorded succeeds "${command[@]}"
  assert_json recorded/tuning-*.json '[.[0].problems[][]] | length > 20 and min >= 2e-6 and max < 20e-6'
  assert_json recorded/tuning-*.json '.[0].problems | keys | any(test("^data_gradient .* accumulating narrow$"))'
  CTRAIN_CACHE_DIR=plain CTRAIN_GPU_GRAPHS=0 succeeds "${command[@]}"
  assert_json plain/tuning-*.json '[.[0].problems[][]] | length > 20 and min >= 1e-3'
}
