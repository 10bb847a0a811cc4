# shellcheck shell=bash
# `find-rate`. test_rate_curve.c has the rules of its suggestion.

on_cpu() { "$CTRAIN" "$@" --device cpu --threads 1 --deterministic; }
sweep() { on_cpu find-rate -c net.ini "$@"; }

test_the_suggested_rate_trains_well() {
  tiny_config | grep -v learning_rate >net.ini
  local optimizer rate
  for optimizer in sgd adamw; do
    succeeds sweep --set train.optimizer=$optimizer --json
    assert_json stdout ".[0] | .optimizer == \"$optimizer\" and .reason == null and .points[0].learning_rate == 1e-7 and
      (.points[20].learning_rate / 1e-6 - 1 | fabs) < 1e-6"
    rate=$(jq .suggestion stdout)
    succeeds on_cpu train -c net.ini -o $optimizer --set train.optimizer=$optimizer --learning-rate "$rate" --steps 100 --json
    assert_json stdout '.[0].test | .accuracy == 1 and .loss < 0.1'
  done
}

test_it_draws_the_curve_and_writes_nothing() {
  mkdir work
  (cd work && tiny_config >net.ini && sweep --json >../result && sweep >../drawn)
  assert_equal "$(find work -mindepth 1 -printf '%P\n' | sort | xargs)" 'net.ini test-images test-labels train-images train-labels'
  assert_contains drawn loss 'learning rate' 1e-07 0.001 "learning_rate = $(jq .suggestion result)"
  [ "$(wc -L <drawn)" -le 80 ] || fail 'it is too wide'
  # The lowest row is labelled with the lowest loss, and the curve reaches it.
  grep -E '^ +[0-9.e-]+ \+' drawn | tail -1 >lowest
  assert_contains lowest '*' :
  assert_near "$(awk '{ print $1 }' lowest)" "$(jq '[.points[].smoothed] | min' result)" 1e-4
}

test_it_starts_as_a_run_does_and_ignores_the_schedule() {
  tiny_config >net.ini
  succeeds on_cpu train -c net.ini -o run --seed 5 -b 4 --set train.log_every=1
  sweep --seed 5 -b 4 --steps 50 --json >plain
  assert_json plain '.[0] | .batch_size == 4 and (.points[1].learning_rate / 1e-7 / pow(10; 9 / 49) - 1 | fabs) < 1e-6'
  assert_near "$(jq '.points[0].loss' plain)" "$(head -1 run/metrics.jsonl | jq .loss)" 1e-6
  succeeds sweep --seed 5 -b 4 --steps 50 --json --set train.schedule=cosine --set train.warmup_steps=30 \
    --set train.average=ema
  assert_same plain stdout
  sweep -w run/last.safetensors --json >trained
  assert_json trained '.[0].points[0].loss < 0.1'
  succeeds sweep --set train.weights=run/last.safetensors --json
  assert_same trained stdout
}

test_it_says_when_there_is_no_answer() {
  tiny_config >net.ini
  make_idx alike 900 1x8x8 1 # images of one class, with the labels of three
  make_idx three 900 1x8x8 3
  succeeds sweep --data alike-images --set data.train_labels=three-labels --set fc1.init=constant
  assert_contains stdout 'No rate is suggested, since the loss never fell' 'had diverged by'
  succeeds sweep --set cross_entropy.weight=5e-4 --json
  assert_json stdout '.[0] | .suggestion == null and (.reason | contains("still falling")) and (.diverged | not)'
  succeeds sweep --set cross_entropy.weight=1e20
  assert_contains stdout 'diverged even at the lowest rates'
  fails_with 2 'takes 40 to' sweep --steps 5
  sed -i '/^\[cross_entropy\]/,$d' net.ini
  fails_with 2 'has no loss' sweep
}
