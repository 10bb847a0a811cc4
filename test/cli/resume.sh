# shellcheck shell=bash
# Stopping a run in every way, and going on with it.
# shellcheck source=test/support/runs.sh
source "$ROOT/test/support/runs.sh"

test_a_resumed_run_has_the_same_bits() {
  stateful_net
  make_idx train 10 1x8x8 3
  for optimizer in sgd adamw rmsprop; do
    local flags=(-b 3 --steps 8 --set "train.optimizer=$optimizer" --set train.schedule=cosine --set train.log_every=2
      --set train.test_every=4 --set train.average=ema --set train.average_refresh=2)
    succeeds train whole-$optimizer "${flags[@]}"
    succeeds train $optimizer "${flags[@]}" --stop-at 3
    assert_contains stdout 'stopped by --stop-at at step 3'
    succeeds train $optimizer "${flags[@]}" --resume --stop-at 4
    succeeds "$CTRAIN" -o $optimizer --resume --device cpu --threads 1 --deterministic
    assert_same_run whole-$optimizer $optimizer
  done
}

test_a_resumed_run_keeps_its_tuned_algorithms() {
  stateful_net
  local flags=(-c net.ini --device cpu --threads 2)
  succeeds "$CTRAIN" "${flags[@]}" -o whole
  succeeds "$CTRAIN" "${flags[@]}" -o parts --stop-at 17
  CTRAIN_CACHE_DIR=$PWD/empty succeeds "$CTRAIN" "${flags[@]}" -o parts --resume
  assert_lacks stderr Timing warning
  assert_same_run whole parts
}

test_resume_starts_finishes_and_extends() {
  stateful_net
  succeeds train first --steps 2
  fails_with 2 'add --out' "$CTRAIN" -c net.ini --resume
  succeeds train run --resume -w first/last.safetensors --seed 5
  assert_contains stderr 'tensors loaded'
  cp -a run before
  succeeds train run --resume -w first/last.safetensors
  assert_contains stdout 'already finished at step 40'
  fails_with 2 'already holds a run' train run
  diff -r before run

  succeeds train run --resume -w first/last.safetensors --steps 60 -b 32
  assert_contains stderr 'resuming from step-00000040' 'batch_size was 8 and is now 32'
  assert_lacks stderr 'tensors loaded' seed
  assert_json run/metrics.jsonl 'map(select(.phase == "train") | [.step, .batch_size, .learning_rate])[3:] ==
    [[40, 8, 0.02], [50, 32, 0.04], [60, 32, 0.04]] and last.epoch == 10 and (map(.seconds) | . == sort)'
}

test_a_run_in_epochs_keeps_its_schedule_over_a_change_of_batch() {
  tiny_config >net.ini
  local flags=(--epochs 4 --lr-scaling none --set train.schedule=linear --set train.log_every=1)
  succeeds train run "${flags[@]}" --stop-at 24
  succeeds train run "${flags[@]}" --resume -b 16
  assert_json run/metrics.jsonl 'map(.learning_rate | values)[24] == 0.01 and last.step == 36 and last.epoch == 4'
}

test_resume_names_what_changed_in_the_net() {
  stateful_net
  succeeds train run --stop-at 15
  cp -a run before
  cp net.ini saved.ini
  fails_with 2 'was 4 and is now 5' train run --resume --set conv1.filters=5
  assert_contains stderr conv1 filters
  fails_with 2 'was relu and is now tanh' train run --resume --set conv1.activation=tanh
  fails_with 2 'this layer is new' train run --resume --set extra.type=accuracy
  fails_with 2 'with another' train run --resume --set train.optimizer=adam
  sed '/^\[drop\]/,/^$/d' saved.ini >net.ini
  fails_with 2 '[drop] is gone' train run --resume
  diff -r before run
  sed 's/^rate = 0.2/RATE = .20 ; as before/; s/= relu/= ReLU/; s/$/\r/' saved.ini >net.ini
  succeeds train run --resume
}

test_resume_falls_back_past_damage_and_cuts_the_log() {
  stateful_net
  local flags=(--set train.checkpoint_every=10 --set train.log_every=4 --set train.test_every=20)
  succeeds train whole "${flags[@]}"
  cp -a whole run
  truncate -s -1 run/step-00000040.safetensors
  flip_bit run/step-00000030.safetensors $(($(stat -c %s run/step-00000030.safetensors) - 9))
  printf '{"step": 4' >>run/metrics.jsonl
  succeeds train run "${flags[@]}" --resume
  assert_contains stderr 'damaged checkpoint: run/step-00000040' 'damaged checkpoint: run/step-00000030' 'at step 20'
  assert_same_run whole run
  ls run/step-000000{30,40}.safetensors.damaged

  assert_contains run/metrics.jsonl.dropped '"step": 40,' '"step": 24,'

  truncate -s 100 run/step-*.safetensors
  cp -a run before
  fails_with 2 'every checkpoint of the run is damaged' train run "${flags[@]}" --resume
  diff -r before run
}

test_a_copy_that_lost_its_links_resumes() {
  stateful_net
  succeeds train whole
  succeeds train run --stop-at 15
  mkdir copy
  cp -L run/{last.safetensors,best.safetensors,metrics.jsonl} copy
  succeeds train copy --resume
  assert_contains stderr 'at step 15'
  assert_same_run whole copy

  rm run/last.safetensors
  echo precious >run/last.safetensors
  succeeds train run --resume
  assert_contains run/last.safetensors.kept precious
  assert_same_run whole run
}

test_signals_checkpoint_and_stop() {
  stateful_net
  local pair
  for pair in INT:130 TERM:143 USR1:0; do
    rm -rf run whole
    start_training run
    kill -"${pair%:*}" "$pid"
    ends_with "${pair#*:}"
    assert_contains stdout "stopped by SIG${pair%:*} at step $(last_step run)"
  done
  local flags=(--set train.log_every=500 --steps $(($(last_step run) + 5)))
  succeeds train run --resume "${flags[@]}"
  succeeds train whole "${flags[@]}"
  assert_same_run whole run
}

test_sighup_checkpoints_and_the_lock_holds() {
  stateful_net
  start_training run --set train.test_every=0
  kill -HUP "$pid"
  await test -e run/last.safetensors
  local step
  step=$(last_step run)
  (mkdir second && cd second && fails_with 2 'another ctrain is running' "$CTRAIN" -c ../net.ini -o ../run --resume)
  await grep -q "\"step\": $((step / 500 * 500 + 500))," run/metrics.jsonl
  kill -TERM "$pid"
  ends_with 143
  assert_equal "$(saved_steps run)" "$step $(last_step run)"
}

has_checkpoints() { (($(saved_steps "$1" | wc -w) >= $2)); }

test_times_checkpoint_and_stop() {
  stateful_net
  start_training run --set train.checkpoint_every=0.05s --set train.keep=0
  await has_checkpoints run 3
  kill -KILL "$pid"
  ends_with 137
  local before
  before=$(saved_steps run | awk '{ print $NF }')
  succeeds "$CTRAIN" -o run --resume --device cpu --threads 1 --time-limit 0.1s --json
  assert_json stdout "first | .outcome == \"stopped by --time-limit\" and (.finished | not) and .step > $before and
    .step == $(last_step run)"
}

# Most of this run's time goes into checkpoints, so that many kills land inside one.
test_200_kills_change_nothing() {
  stateful_net
  local flags=(--set train.checkpoint_every=3 --set train.log_every=2 --set train.test_every=7 --set train.keep=2
    --set train.monitor=loss --set train.optimizer=adam --set train.average=ema --set train.average_refresh=2
    --set train.schedule=inv --set train.gamma=0.01 --set train.steps=)
  local kills=200 torn=0 round lines line messages idle
  ! is_sanitized || kills=40
  mkfifo pipe never
  exec {idle}<>never
  RANDOM=7
  for ((round = 0; round < kills; round++)); do
    "$CTRAIN" -c net.ini --device cpu --threads 1 --deterministic -o run --resume "${flags[@]}" 2>pipe &
    pid=$!
    exec {messages}<pipe
    # Timed from a random message, so that the kills spread over start-up and steps however fast the machine is.
    for ((lines = RANDOM % 16; lines > 0; lines--)); do read -r -u "$messages" line && echo "$line"; done >>stderr
    read -r -u "$idle" -t "$(printf 0.%06d $((1 + RANDOM % 3000)))" || true
    kill -KILL "$pid"
    ends_with 137 2>/dev/null
    exec {messages}<&-
    ! compgen -G 'run/.step-*.tmp' >/dev/null || torn=$((torn + 1))
  done
  assert_lacks stderr warning error
  local steps=$(($(saved_steps run | awk '{ print $NF }') + 10))
  succeeds train run --resume "${flags[@]}" --steps $steps
  succeeds train whole "${flags[@]}" --steps $steps
  assert_same_run whole run
  assert_equal "$(readlink run/best.safetensors)" "$(readlink whole/best.safetensors)"
  assert_close whole/best.safetensors run/best.safetensors 0
  assert_equal "$(saved_steps run)" "$(saved_steps whole)"
  assert_equal "$(find run -name '*.tmp')" ''
  ((torn > 0)) || fail "no kill fell into the writing of a checkpoint"
  note "$kills kills over $steps steps; $torn left a checkpoint half written"
}

test_format_1_still_loads_and_resumes() {
  local fixtures=$ROOT/test/fixtures/format-1 name
  tiny_config >/dev/null
  local data=(--data train-images --test-data test-images --set data.train_labels=train-labels
    --set data.test_labels=test-labels --device cpu --threads 1 --deterministic)
  for name in sgd adam; do
    cp -r "$fixtures/$name" .
    succeeds "$CTRAIN" test -w $name/step-00000015.safetensors "${data[@]}" --json
    assert_near "$(jq .loss stdout)" "$(jq 'select(.step == 15 and .phase == "test").loss' $name/metrics.jsonl)" 1e-5
    succeeds "$CTRAIN" -o $name --resume "${data[@]}"
    assert_contains stderr 'at step 15'
    succeeds "$CTRAIN" -c "$fixtures/$name/config.ini" -o anew-$name "${data[@]}"
    for folder in $name anew-$name; do
      assert_json "$folder/metrics.jsonl" "[map(.loss, .averaged.loss | values), $(jq -s 'map(.loss, .averaged.loss | values)' \
        "$fixtures/$name/metrics.jsonl")] | transpose | all(.[0] - .[1] | fabs < 1e-4)"
    done
  done
}

test_a_command_that_removes_a_key_can_be_repeated() {
  stateful_net
  succeeds train first --steps 1
  local flags=(-w first/last.safetensors -o second --resume --set data.test= --threads 1 --device cpu --deterministic)
  succeeds "$CTRAIN" "${flags[@]}" --steps 1
  succeeds "$CTRAIN" "${flags[@]}" --steps 2
  assert_equal "$(last_step second)" 2
}
