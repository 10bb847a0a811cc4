# shellcheck shell=bash
# The real cuDNN plans for a described H100, and the plans keep to the memory cap. Nothing is computed.
# shellcheck source=test/support/gpu.sh
. "$ROOT/test/support/gpu.sh"

use_h100() {
  use_stand_ins
  unset STAND_IN_ENGINES
  export STAND_IN_DRY=1 STAND_IN_MULTIPROCESSORS=132 STAND_IN_MIB=81000
}

use_small_card() {
  use_h100
  export STAND_IN_MIB=2048 STAND_IN_CONTEXT_MIB=500
}

# steps NET FLAGS...: the stand-ins check every call's bounds and alignment.
steps() {
  sed '/^micro_batches/d' "$ROOT/configs/$1.ini" >net.ini
  rm -f card.json
  succeeds "$CTRAIN" time -c net.ini --device cuda --threads 1 --seconds 0.001 --json "${@:2}"
  assert_json card.json "length == 1 and (first | .convolutions > 0 and .bytes == ${STAND_IN_KERNELS_MIB:-0} * 1048576)"
}

peak_mebibytes() { quick_jq '.peak_bytes / 1048576 | ceil' card.json; }

# Of the last `steps`. The card must have seen the context and the whole plan, or its count would mean nothing.
assert_peak_within() {
  local least
  least=$(quick_jq "$STAND_IN_CONTEXT_MIB + .planned_bytes / 1048576 | floor" stdout)
  note "peak $(peak_mebibytes) MiB of $1"
  (($(peak_mebibytes) >= least && $(peak_mebibytes) <= $1)) || fail "the peak is not from $least to $1 MiB"
}

# assert_as_documented NET: holds the last `steps` to its row in docs/gpu.md. Workspaces differ between cuDNN's versions
# and with the tuner's choices, so the peak may be off by 5%.
assert_as_documented() {
  local micro_batches peak
  read -r micro_batches peak < <(sed -n "s/^| .$1.ini. | \([0-9]*\) | \([0-9,]*\) MiB |$/\1 \2/p" "$ROOT/docs/gpu.md" | tr -d ,)
  assert_equal "$(quick_jq .micro_batches stdout)" "$micro_batches"
  assert_near "$(peak_mebibytes)" "$peak" $((peak / 20))
}

test_cudnn_plans_every_convolution_of_the_six_nets() {
  use_h100
  local net
  for net in lenet bigkernel leela-6x128 leela-20x256 caffenet resnet50; do
    steps $net -b 256 --deterministic
    assert_json stdout '.[0] | .precision == "bf16" and .micro_batches == 1'
    assert_json stdout '[.[0].layers[] | select(.type == "conv") | .algorithm, .weight_gradient_algorithm,
      (.data_gradient_algorithm // empty)]
      | length > 0 and all(test("^(cudnn|cublas)-")) and any(test("^cudnn-"))'
  done
}

test_cudnn_plans_in_fp32_and_tf32() {
  use_h100
  local precision net
  for precision in fp32 tf32; do
    for net in lenet bigkernel leela-6x128 leela-20x256 caffenet resnet50; do
      succeeds "$CTRAIN" check -c "$ROOT/configs/$net.ini" -b 256 --no-data --device cuda --precision $precision
      grep -q "^memory plan on cuda:0.*$precision" stdout || fail "no plan for the card in $precision: $(tail stdout)"
    done
  done
}

test_leela_fits_three_quarters_of_a_2_gb_card() {
  use_small_card
  steps leela-6x128 -b 256
  assert_as_documented leela-6x128
  assert_peak_within 1536
}

test_caffenet_fits_three_quarters_of_a_2_gb_card() {
  use_small_card
  steps caffenet -b 256
  assert_contains stderr 'micro-batches of up to'
  assert_as_documented caffenet
  assert_peak_within 1536
}

test_both_fit_such_a_card_in_fp32() {
  use_small_card
  local net
  for net in leela-6x128 caffenet; do
    steps $net -b 256 --precision fp32
    assert_json stdout '.[0].precision == "fp32"'
    assert_peak_within 1536
  done
}

test_kernels_that_load_late_count_towards_the_cap() {
  use_small_card
  local run=(leela-6x128 -b 256 --memory-limit 1300M) fault
  CTRAIN_CACHE_DIR=$PWD/other steps "${run[@]}"
  (($(peak_mebibytes) + 200 > 1300)) || fail "the kernels would fit beside the first plan"
  export STAND_IN_KERNELS_MIB=200
  for fault in none nvmlInit_v2 nvmlDeviceGetComputeRunningProcesses_v3; do
    export STAND_IN_FAULT=$fault CTRAIN_CACHE_DIR=$PWD/cache-$fault
    steps "${run[@]}"
    assert_contains stderr 'Timing the algorithms'
    assert_peak_within 1300
    steps "${run[@]}"
    assert_lacks stderr 'Timing the algorithms'
    assert_peak_within 1300
    steps "${run[@]}" --deterministic
    assert_peak_within 1300
  done
}

# The plan leaves about 110 MiB, and a step has about 145 calls.
test_graphs_count_towards_the_cap() {
  use_small_card
  local run=(leela-6x128 -b 256 --memory-limit 1300M --deterministic) fault
  for fault in none nvmlInit_v2; do
    export STAND_IN_FAULT=$fault
    STAND_IN_GRAPH_KIB=100 steps "${run[@]}"
    assert_lacks stderr 'without CUDA graphs'
    STAND_IN_GRAPH_KIB=500 steps "${run[@]}"
    assert_contains stderr 'some steps go on without CUDA graphs'
    assert_peak_within 1300
    STAND_IN_GRAPH_KIB=1500 steps "${run[@]}"
    assert_contains stderr 'all steps go on without CUDA graphs'
    assert_json card.json '.[0].graph_launches == 0'
  done
}

test_the_bf16_weights_give_way_where_memory_is_short() {
  use_h100
  local command=("$CTRAIN" check -c "$ROOT/configs/caffenet.ini" --no-data --device cuda)
  succeeds "${command[@]}"
  grep -q '^  weights  *348.8 MiB' stdout || fail "not six bytes for each of 61 million weights: $(cat stdout)"
  use_small_card
  succeeds "${command[@]}"
  grep -q '^  weights  *232.6 MiB' stdout || fail "not four bytes for each: $(cat stdout)"
}

test_the_cap_holds_without_nvml() {
  use_small_card
  STAND_IN_FAULT=nvmlInit_v2 steps leela-6x128 -b 256 --gpu-memory-fraction 0.4
  assert_json stdout '.[0].micro_batches > 1'
  assert_peak_within 819
}

test_what_cannot_fit_is_refused_with_the_amount_needed() {
  use_small_card
  local command=("$CTRAIN" check -c "$ROOT/configs/caffenet.ini" --no-data --device cuda) needed
  fails_with 1 'but may take only 1.0 GiB' "${command[@]}" --gpu-memory-fraction 0.5
  needed=$(sed -n 's/.*the net needs \([0-9]*\) MiB.*/\1/p' stderr)
  succeeds "${command[@]}" --memory-limit "${needed}M"
  fails_with 1 "the net needs $needed MiB" "${command[@]}" --memory-limit "$((needed - 1))M"
}

test_a_new_cudnn_is_tuned_again() {
  use_h100
  steps lenet
  assert_contains stderr 'Timing the algorithms'
  steps lenet
  assert_lacks stderr 'Timing the algorithms'
  STAND_IN_CUDNN=99900 steps lenet
  assert_contains stderr 'Timing the algorithms'
}
