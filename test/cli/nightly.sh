# shellcheck shell=bash
# scripts/nightly.sh, which runs unattended.

# Real speeds on a busy machine may fall by any amount.
nightly() { "$ROOT/scripts/nightly.sh" --speed-fall 1 "$@"; }

edit_history() { jq -c "$2" "$1" >edited && mv edited "$1"; }

endless_config() { tiny_config | grep -v '^steps'; }

test_second_night_resumes_and_compares() {
  tiny_config >net.ini
  succeeds nightly net.ini -- --threads 1 --stop-at 20
  assert_contains stdout 'net: ok; steps 0 to 20, stopped by --stop-at' 'accuracy ' 'samples/s '
  assert_lacks stdout '(was'
  succeeds nightly --accuracy-fall=.5 net.ini -- --threads=1
  assert_contains stdout 'net: ok; steps 20 to 40, finished' '(was '
  assert_contains nightly/summary.txt "$(head -n 1 stdout)"
  assert_json nightly/net/history.jsonl 'map(.step) == [20, 40] and .[1].before.loss == .[0].loss
    and .[1].before.accuracies == .[0].accuracies and .[1].before.samples_per_second == .[0].samples_per_second'
  assert_json nightly/net/history.jsonl "last.loss == $(jq -s last.loss nightly/net/run/metrics.jsonl)"
  assert_contains nightly/net/good/log 'step 40: test' '--json --threads=1'

  succeeds "$CTRAIN" export -w nightly/net/run/last.safetensors --format onnx -o by-hand.onnx
  assert_same by-hand.onnx nightly/net/good/net.onnx
  succeeds nightly net.ini -- --threads 1
  assert_json nightly/net/history.jsonl 'last | .status == "ok" and .step == 40 and .samples_per_second == null'
}

test_a_fall_in_accuracy_is_status_4_and_is_not_shipped() {
  tiny_config | sed 's/^\[accuracy\]/[Top 1]/; s/^type = accuracy/TYPE = Accuracy/' >net.ini
  succeeds nightly --keep 1 net.ini -- --threads 1
  local good
  good=$(readlink nightly/net/good)
  { head -c 8 test-labels && head -c 30 /dev/zero; } >wrong && mv wrong test-labels
  exits_with 4 nightly --keep 1 net.ini -- --threads 1
  assert_contains stdout 'net: WORSE Top 1;' 'log: '
  assert_equal "$(readlink nightly/net/good)" "$good"
  [ -s nightly/net/good/net.onnx ] || fail 'the last good export is gone'

  succeeds nightly --keep 1 net.ini -- --threads 1
  assert_equal "$(find nightly/net/nights -mindepth 1 -maxdepth 1 | wc -l)" 1
}

test_a_fall_in_speed_counts_also_across_a_failed_night() {
  tiny_config >net.ini
  succeeds nightly --export none net.ini -- --threads 1 --stop-at 20
  edit_history nightly/net/history.jsonl '.samples_per_second = 1e12'
  printf '{"name": "cut by a full di' >>nightly/net/history.jsonl
  exits_with 1 nightly net.ini -- --threads 1 --data absent
  exits_with 4 nightly --export none --speed-fall 0.2 --accuracy-fall 1 net.ini -- --threads 1
  assert_contains stdout 'net: WORSE speed;' '(was 1000000000000)'
  assert_json nightly/net/history.jsonl 'map(.status) == ["ok", "failed", "worse"]'
}

test_the_loss_is_judged_where_there_is_no_accuracy() {
  tiny_config | sed '/^\[accuracy\]/,$d' >net.ini
  succeeds nightly net.ini -- --threads 1
  edit_history nightly/net/history.jsonl '.loss /= 1.05'
  succeeds nightly net.ini -- --threads 1
  edit_history nightly/net/history.jsonl '.loss /= 1.2'
  exits_with 4 nightly net.ini -- --threads 1
  assert_contains stdout 'net: WORSE loss;'
}

test_one_failure_does_not_stop_the_others() {
  # shellcheck disable=SC2016
  local odd='é "$(touch x)" %s *'
  tiny_config | grep -v '^test' >"$odd.ini"
  tiny_config | sed 's/^kernel = 3/kernal = 3/' >typo.ini
  exits_with 1 nightly --out "out $odd" --export caffe typo.ini "$odd.ini" -- --threads 1
  assert_contains stdout 'typo: FAILED' 'train ended with status 2: typo.ini:20:' "$odd: ok; steps 0 to 40"
  [ -s "out $odd/$odd/good/$odd.caffemodel" ] || fail 'no export'
  [[ ! -e x && ! -e "out $odd/typo/good" ]] || fail 'a name was run, or a failed night was called good'
}

test_the_budget_is_shared() {
  endless_config >a.ini
  cp a.ini b.ini
  succeeds nightly --time 2s --export none a.ini b.ini -- --threads 1 --set train.log_every=1000
  assert_equal "$(grep -c 'stopped by --time-limit' stdout)" 2
  sed -n 's/.* --time-limit \([0-9.]*\)s.*/\1/p' nightly/{a,b}/good/log >limits
  assert_json limits 'length == 2 and .[0] <= 0.9 and all(0 < . and . <= 1.8)'

  tiny_config >c.ini
  succeeds nightly --time 1h0.5m --export none c.ini -- --threads 1
  edit_history nightly/c/history.jsonl '.overhead_seconds = 100'
  succeeds nightly --time 1h0.5m --export none c.ini -- --threads 1
  sed -n 's/.* --time-limit \([0-9.]*\)s.*/\1/p' nightly/c/nights/*/log >limits
  assert_json limits '(.[0] - 3267 | fabs) < 20 and (.[1] - 3429 | fabs) < 20'
}

test_a_config_after_the_deadline_still_takes_a_step() {
  endless_config >a.ini
  cp a.ini b.ini
  # shellcheck disable=SC2016
  printf '#!/bin/bash\n[[ $1 != test || $3 != */a/* ]] || sleep 2\nexec %q "$@"\n' "$CTRAIN" >slow
  chmod +x slow
  CTRAIN=./slow succeeds nightly --time 1s --export none a.ini b.ini -- --threads 1 --set train.log_every=1000
  assert_contains nightly/b/good/log '--time-limit 0.001s'
  assert_json nightly/b/history.jsonl '.[0].step >= 1'
}

test_sigterm_checkpoints_and_a_second_night_keeps_out() {
  endless_config >a.ini
  cp a.ini b.ini
  "$ROOT/scripts/nightly.sh" a.ini b.ini -- --threads 1 --set train.log_every=1000 >summary &
  local first=$! status=0
  await test -s nightly/a/run/metrics.jsonl
  exits_with 1 nightly a.ini
  assert_contains stdout 'an earlier night is still running'
  kill -TERM $first
  wait $first || status=$?
  assert_equal $status 143
  assert_contains summary 'a: STOPPED; steps 0 to ' 'stopped by SIGTERM' 'b: STOPPED before it began'
  succeeds "$CTRAIN" test -w nightly/a/run/last.safetensors --threads 1 --json
  assert_json stdout ".[0].step == $(jq .step nightly/a/history.jsonl)"
}

test_repeat_starts_only_a_finished_run_again() {
  tiny_config >net.ini
  local flags=(--repeat --accuracy-fall 1 --export none net.ini -- --threads 1 --deterministic)
  succeeds nightly "${flags[@]}" --stop-at 10
  succeeds nightly "${flags[@]}"
  succeeds nightly "${flags[@]}"
  assert_json nightly/net/history.jsonl 'map([.first_step, .step]) == [[0, 10], [10, 40], [0, 40]] and .[1].loss == .[2].loss'
  [ -e nightly/net/previous-run/last.safetensors ] || fail 'the finished run was lost'
}

test_bad_flags_are_refused_before_any_work() {
  fails_with 2 'no config' nightly
  fails_with 2 'a number with a unit' nightly --time 8 net.ini
  fails_with 2 'a number with a unit' nightly --time 0h net.ini
  fails_with 2 '--time needs a value' nightly net.ini --time
  fails_with 2 'from 0 to 1' nightly --accuracy-fall 5% net.ini
  fails_with 2 'use onnx' nightly --export tflite net.ini
  fails_with 2 'come after --' nightly --threads 1 net.ini
  fails_with 2 'this script sets it' nightly net.ini -- --out=there
  fails_with 2 'two configs are called net' nightly a/net.ini b/net.ini
  CTRAIN=absent fails_with 2 'cannot find absent' nightly net.ini
  [ ! -e nightly ] || fail 'a folder was made'
}

test_leela_example_picks_up_new_chunks() {
  [ -d "$SHARED_DATA/leela" ] || skip "needs Leela Zero chunks in $SHARED_DATA/leela"
  local small=(--threads 1 --batch-size 8 --set stem.filters=8 --set tower.filters=8 --set tower.blocks=1
    --set data.test_limit=64 --set train.average_every=2 --set train.average_refresh=2
    --test-data "$SHARED_DATA/leela/test.0.gz")
  mkdir chunks
  cp "$SHARED_DATA"/leela/train.[01].gz chunks
  succeeds "$ROOT/scripts/nightly/leela.sh" chunks out 1h "${small[@]}" --stop-at 4
  assert_contains out/leela-6x128/good/log '2 chunks'
  assert_equal "$(gzip -dc out/leela-6x128/good/leela-6x128.txt.gz | wc -l)" 27

  cp "$SHARED_DATA"/leela/train.2.gz chunks
  run "$ROOT/scripts/nightly/leela.sh" chunks out 1h "${small[@]}" --stop-at 8
  assert_json out/leela-6x128/history.jsonl 'last | .error == null and .first_step == 4 and .step == 8'
  assert_contains "$(jq -rs last.log out/leela-6x128/history.jsonl)" '3 chunks'
}
