# shellcheck shell=bash
# A resumed run keeps its earlier flags, until a flag or an edit of that key replaces them.
# shellcheck source=test/support/runs.sh
source "$ROOT/test/support/runs.sh"

rate() { jq -s 'map(.learning_rate // empty) | last' "$1/metrics.jsonl"; }

test_flags_need_not_be_repeated() {
  stateful_net
  make_idx other 50 1x8x8 3 5
  local flags=(--learning-rate 0.001 -b 6 --epochs 3 --seed 4 --data other-images --set data.train_labels=other-labels
    --set drop.rate=0.1 --set train.momentum=0.5 --set data.mean=100 --set train.log_every= --set train.keep=0)
  succeeds train whole "${flags[@]}"
  succeeds train parts "${flags[@]}" --stop-at 5
  succeeds train parts --resume --stop-at 10
  succeeds "$CTRAIN" -o parts --resume --stop-at 15 --threads 1 --device cpu --deterministic
  succeeds train parts --resume "${flags[@]}" --stop-at 20
  succeeds train parts --resume
  assert_equal "$(last_step parts)" 25
  assert_same <(tensor_bytes whole/last.safetensors) <(tensor_bytes parts/last.safetensors)
  assert_same whole/config.ini parts/config.ini
}

test_an_edit_replaces_the_flag_for_that_key_alone() {
  stateful_net
  sed -i 's/^steps = 40/&\nclip_norm = 5/' net.ini
  succeeds train run --learning-rate 0.0001 --steps 60 --stop-at 10
  sed -i '/^clip_norm/d' net.ini
  succeeds train run --resume --stop-at 20
  assert_near "$(rate run)" 0.0001 1e-9
  assert_lacks run/config.ini clip_norm
  sed -i 's/^learning_rate = .*/learning_rate = 0.003/' net.ini
  succeeds train run --resume --stop-at 50
  assert_near "$(rate run)" 0.003 1e-9
  assert_equal "$(last_step run)" 50
  sed -i 's/^steps = 40/epochs = 6/' net.ini
  succeeds train run --resume
  assert_equal "$(last_step run)" 72
}

test_a_flag_without_the_file_holds_too() {
  stateful_net
  succeeds train run --stop-at 10
  succeeds "$CTRAIN" -o run --resume --stop-at 20 --learning-rate 0.005 --threads 1 --device cpu
  succeeds train run --resume --stop-at 30
  assert_near "$(rate run)" 0.005 1e-9
  sed -i 's/^learning_rate = .*/learning_rate = 0.02/' run/config.ini
  succeeds "$CTRAIN" -c run/config.ini -o run --resume --threads 1 --device cpu
  assert_near "$(rate run)" 0.02 1e-9
}

test_the_batch_size_scales_the_rate_once() {
  stateful_net
  succeeds train run -b 32 --stop-at 10
  succeeds train run -b 32 --resume --stop-at 20
  assert_near "$(rate run)" 0.04 1e-9
  sed -i 's/^learning_rate = .*/learning_rate = 0.003/' net.ini
  succeeds train run -b 32 --resume --stop-at 30
  assert_near "$(rate run)" 0.006 1e-9
  sed -i 's/^learning_rate = .*/learning_rate = 0.004/' net.ini
  succeeds train run --resume --steps 80 --stop-at 40
  assert_near "$(rate run)" 0.008 1e-9
  sed -i 's/^batch_size = .*/batch_size = 4/' net.ini
  succeeds train run --resume --stop-at 50
  assert_near "$(rate run)" 0.004 1e-9
  succeeds train run --resume -b 16 --lr-scaling linear --stop-at 60
  succeeds train run --resume -b 16 --stop-at 70
  assert_near "$(rate run)" 0.016 1e-9
}

test_a_rate_that_was_given_is_never_scaled() {
  stateful_net
  succeeds train run --learning-rate 0.001 --stop-at 10
  succeeds train run --resume -b 32 --stop-at 20
  succeeds train run --resume
  assert_json run/metrics.jsonl 'map(select(.phase == "train")) | last | .learning_rate == 0.001 and .batch_size == 32'
}

test_a_project_that_has_moved_goes_on() {
  mkdir before
  (cd before && stateful_net && succeeds train run --learning-rate 0.001 --stop-at 10)
  mv before after
  cd after || return
  succeeds train run --resume
  assert_near "$(rate run)" 0.001 1e-9
}
