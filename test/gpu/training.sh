# shellcheck shell=bash
# The shipped executable trains through the stand-ins.
# shellcheck source=test/support/gpu.sh
. "$ROOT/test/support/gpu.sh"

readonly ON_GPU=(--device cuda --precision fp32 --deterministic) ON_CPU=(--device cpu --deterministic)

start_residual_net() {
  use_stand_ins
  write_residual_net
  trains start "${ON_CPU[@]}" --steps 0
}

test_lenet_reaches_the_cpus_weights() {
  use_stand_ins
  make_idx train 40 1x28x28 10 1
  make_idx test 11 1x28x28 10 2
  sed -E 's/^(train|test) = .*/\1 = \1-images/; s/^(train|test)_labels = .*/\1_labels = \1-labels/' \
    "$ROOT/configs/lenet.ini" >net.ini
  trains start "${ON_CPU[@]}" -b 4 --steps 0
  trains cpu "${ON_CPU[@]}" -b 4 --steps 6
  trains gpu "${ON_GPU[@]}" -b 4 --steps 6
  assert_same_training cpu gpu 1e-3
  assert_near "$(final_loss gpu)" "$(final_loss cpu)" 1e-4
  assert_json card.json '.[-1] | .graph_launches >= 4 and .convolutions > 0 and .gemms > 0 and .bytes == 0'
}

test_a_residual_net_reaches_the_cpus_weights() {
  start_residual_net
  trains cpu "${ON_CPU[@]}"
  trains gpu --device cuda --precision fp32
  assert_contains stderr 'Timing the algorithms'
  assert_lacks stderr warning
  assert_same_training cpu gpu 1e-3
  assert_near "$(final_loss gpu)" "$(final_loss cpu)" 1e-4
}

test_micro_batches_and_adam_reach_the_cpus_weights() {
  start_residual_net
  local settings=(--set train.micro_batches=3 --set train.optimizer=adamw --steps 4 --learning-rate 0.001)
  trains cpu "${ON_CPU[@]}" "${settings[@]}"
  STAND_IN_REVERSED=1 trains gpu "${ON_GPU[@]}" "${settings[@]}"
  assert_same_training cpu gpu 1e-3
}

# The derivative of mish needs its input, and that of elu its output.
test_other_activations_losses_and_optimisers_reach_the_cpus_weights() {
  local activation
  for activation in mish elu; do
    rm -rf start cpu gpu
    use_stand_ins
    write_residual_net
    sed -i "s/= relu/= $activation/; s/^type = residual/&\nblock_activation = $activation/" net.ini
    sed -i '/^momentum/d; /^nesterov/d' net.ini
    printf '%s\n' '[extra]' 'type = dense' 'units = 4' '[robust]' 'type = huber_loss' 'delta = 0.3' >>net.ini
    trains start "${ON_CPU[@]}" --steps 0
    trains cpu "${ON_CPU[@]}" --set train.optimizer=adadelta --learning-rate 1
    trains gpu "${ON_GPU[@]}" --set train.optimizer=adadelta --learning-rate 1
    assert_same_training cpu gpu 1e-3
  done
}

# Rounding moves inputs across the kinks of ReLU and max pooling, and then the runs part, so weights are compared on
# a net without kinks. Batch norm goes too: it makes an earlier bias's gradient a small difference of large sums.
test_bf16_is_the_default_and_follows_the_cpu() {
  use_stand_ins
  write_residual_net
  trains kinked-cpu "${ON_CPU[@]}" --steps 1
  trains kinked-gpu --deterministic --steps 1
  assert_contains stderr 'device: cuda:0' bf16
  assert_near "$(jq -s '.[0].loss' kinked-gpu/metrics.jsonl)" "$(jq -s '.[0].loss' kinked-cpu/metrics.jsonl)" 0.02
  sed -i 's/= p\?relu/= tanh/; s/= max_pool/= avg_pool/; /^batch_norm/d; /^\[tower\]/,/^$/d' net.ini
  trains start "${ON_CPU[@]}" --steps 0
  trains cpu "${ON_CPU[@]}"
  trains gpu --deterministic
  assert_same_training cpu gpu 0.05
}

test_a_checkpoint_resumes_on_the_other_device() {
  start_residual_net
  trains cpu "${ON_CPU[@]}"
  trains to_gpu "${ON_CPU[@]}" --stop-at 3
  trains to_gpu "${ON_GPU[@]}" --resume
  assert_contains stderr 'chosen anew'
  assert_same_training cpu to_gpu 1e-3
  trains to_cpu "${ON_GPU[@]}" --stop-at 5
  trains to_cpu "${ON_CPU[@]}" --resume
  assert_same_training cpu to_cpu 1e-3
}

test_a_resumed_run_keeps_its_precision_until_a_flag_changes_it() {
  use_stand_ins
  tiny_config >net.ini
  trains run "${ON_GPU[@]}" --stop-at 1
  trains run --deterministic --resume --stop-at 2
  assert_contains stderr ', fp32)'
  assert_lacks stderr 'chosen anew'
  trains run --deterministic --resume --stop-at 3 --precision bf16
  assert_contains stderr ', bf16)'
}

test_graphs_and_resuming_change_no_bit() {
  use_stand_ins
  succeeds "$ROOT/scripts/gpu-check.sh" graphs resume
  assert_contains stdout 'graphs: passed' 'resume: passed'
  assert_json card.json 'map(select(.gemms > 0).graph_launches > 0)[:2] == [true, false]'
}

test_a_failed_capture_goes_on_without_graphs() {
  start_residual_net
  trains cpu "${ON_CPU[@]}" --steps 4
  STAND_IN_FAULT=cuStreamEndCapture trains gpu "${ON_GPU[@]}" --steps 4
  assert_contains stderr 'going on without CUDA graphs'
  assert_same_training cpu gpu 1e-3
  STAND_IN_DRY=1 STAND_IN_FAULT=cuStreamEndCapture exits_with 1 "$ROOT/scripts/gpu-check.sh" graphs
  assert_contains stdout 'graphs: FAILED'
}

# The update, a resume, a test of the average and its batch-norm statistics all rewrite the one bf16 copy of the weights.
test_the_bf16_weights_are_never_stale() {
  use_stand_ins
  write_residual_net
  local run=(--device cuda --deterministic --steps 4 --set train.average=ema --set train.average_refresh=2) which
  trains quiet "${run[@]}"
  trains busy "${run[@]}" --set train.test_every=1 --stop-at 2
  trains busy "${run[@]}" --resume
  for which in quiet busy; do
    succeeds "$CTRAIN" export -w $which/last.safetensors --format safetensors -o $which.safetensors
  done
  assert_same quiet.safetensors busy.safetensors
  succeeds "$CTRAIN" test -w busy/last.safetensors --device cuda --deterministic --json
  mv stdout live.json
  succeeds "$CTRAIN" test -w busy/last.safetensors --device cuda --deterministic --json --average
  assert_equal "$(jq -s 'map(select(.phase == "test"))[-1] | [.loss, .averaged.loss]' busy/metrics.jsonl)" \
    "$(jq -s 'map(.loss)' live.json stdout)"
  [ "$(jq .loss live.json)" != "$(jq .loss stdout)" ] || fail "the average has the live weights' loss"
}

test_a_refusal_inside_a_step_is_a_failure() {
  use_stand_ins
  tiny_config >net.ini
  trains checked "${ON_GPU[@]}" --steps 0
  CTRAIN_GPU_GRAPHS=0 STAND_IN_FAULT=cudnnBackendExecute STAND_IN_FAULT_AFTER=30 \
    fails_with 1 'cuda:0: cudnnBackendExecute: CUDNN_STATUS_NOT_SUPPORTED' "$CTRAIN" -c net.ini -o run "${ON_GPU[@]}"
}

test_a_failing_card_leaves_the_last_checkpoint() {
  start_residual_net
  trains run "${ON_GPU[@]}" --stop-at 1
  cp run/last.safetensors before
  STAND_IN_FAULT=cuGraphLaunch fails_with 1 'cuda:0: cuGraphLaunch' "$CTRAIN" -c net.ini -o run --resume "${ON_GPU[@]}"
  assert_same before run/last.safetensors
}
