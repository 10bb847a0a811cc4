# shellcheck shell=bash
# scripts/nightly.sh, which runs unattended.

# Real speeds on a busy machine may fall by any amount.
nightly() { "$ROOT/scripts/nightly.sh" --speed-fall 1 "$@"; }

edit_history() { jq -c "$2" "$1" >edited && mv edited "$1"; }

count_nights() { find nightly/net/nights -mindepth 1 -maxdepth 1 | wc -l; }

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
  assert_json nightly/net/history.jsonl "last | (.last // .).loss == $(jq -s last.loss nightly/net/run/metrics.jsonl)"
  assert_contains nightly/net/good/log 'step 40: test' '--json --threads=1'

  succeeds "$CTRAIN" export -w nightly/net/good/checkpoint.safetensors --format onnx -o by-hand.onnx
  assert_same by-hand.onnx nightly/net/good/net.onnx
  succeeds nightly net.ini -- --threads 1
  assert_json nightly/net/history.jsonl 'last | .status == "ok" and .step == 40 and .samples_per_second == null'
}

test_a_collapsed_run_stays_worse_and_the_good_net_is_kept() {
  tiny_config | sed 's/^\[accuracy\]/[Top 1]/; s/^type = accuracy/TYPE = Accuracy/; s/^steps = 40/steps = 80\nkeep = 1/' >net.ini
  succeeds nightly --keep 1 net.ini -- --threads 1 --stop-at 25
  cp -rL nightly/net/good first
  exits_with 4 nightly --keep 1 net.ini -- --threads 1 --learning-rate 5 --stop-at 60
  assert_contains stdout 'net: WORSE Top 1;' 'the good net stays' 'log: '
  exits_with 4 nightly --keep 1 net.ini -- --threads 1
  exits_with 4 nightly --keep 1 net.ini -- --threads 1 # nothing is left to train
  rm -r nightly/net/run
  diff -r first nightly/net/good/ || fail 'the good night has changed'
  assert_equal "$(count_nights)" 2
  succeeds "$CTRAIN" test -w nightly/net/good/checkpoint.safetensors --threads 1 --json
  assert_json stdout '.[0]["Top 1"] > 0.9'
}

test_a_first_night_that_collapses_is_not_good() {
  tiny_config | sed 's/^log_every.*/&\ntest_every = 0/' >net.ini
  exits_with 4 nightly net.ini -- --threads 1 --learning-rate 5
  assert_contains stdout 'net: WORSE collapse' 'the same answer'
  [ ! -L nightly/net/good ] || fail 'a collapsed net is good'
}

test_a_net_without_test_data_is_judged_on_its_training_data() {
  tiny_config | grep -v '^test' >net.ini
  succeeds nightly net.ini -- --threads 1 --stop-at 25
  assert_json nightly/net/good/test.json '.[0].samples == 96'
  exits_with 4 nightly net.ini -- --threads 1 --learning-rate 5
  assert_contains stdout 'net: WORSE accuracy;' 'of training records'
}

test_the_best_checkpoint_is_shipped() {
  tiny_config | sed 's/^log_every.*/&\ntest_every = 10\npatience = 2\nmonitor = loss/
    s/^steps = 40/steps = 200\nschedule = multistep\nmilestones = 20\ngamma = 250/' >net.ini
  succeeds nightly net.ini -- --threads 1
  assert_contains stdout 'finished by patience' 'that is step 20, the best'
  succeeds nightly net.ini -- --threads 1
  assert_json nightly/net/history.jsonl 'all(.step == 40 and .exported_step == 20 and .loss < .last.loss)'
  succeeds "$CTRAIN" export -w nightly/net/run/best.safetensors -o by-hand.onnx
  assert_same by-hand.onnx nightly/net/good/net.onnx
}

# Writes ./scripted, a ctrain whose tests go through the jq filter in ./filter. That sees the checkpoint's step.
script_the_tests() {
  # shellcheck disable=SC2016
  printf '#!/bin/bash\nset -o pipefail\n[ $1 = test ] || exec %q "$@"\n%q "$@" | jq -cf filter\n' "$CTRAIN" "$CTRAIN" >scripted
  chmod +x scripted
  echo "$1" >filter
  CTRAIN=./scripted
}

test_small_falls_add_up() {
  tiny_config | sed 's/^log_every.*/&\ntest_every = 0/' >net.ini
  grep -v '^test[ _][=l]' net.ini >newest.ini # without test data, each sound night is shipped
  script_the_tests '.accuracy = 1 - .step * 0.0007'
  succeeds nightly --export none net.ini newest.ini -- --threads 1 --stop-at 10
  succeeds nightly --export none net.ini newest.ini -- --threads 1 --stop-at 20
  exits_with 4 nightly --export none net.ini newest.ini -- --threads 1 --stop-at 30
  assert_contains stdout 'net: WORSE accuracy;' 'newest: WORSE accuracy;'
  assert_json nightly/net/good/test.json '.[0].step == 10'
  assert_json nightly/newest/good/test.json '.[0].step == 20'
}

test_a_missing_figure_or_a_failed_test_is_never_good() {
  tiny_config >net.ini
  script_the_tests .
  succeeds nightly --export none net.ini -- --threads 1
  local good
  good=$(readlink nightly/net/good)
  echo '.accuracy = null' >filter
  exits_with 4 nightly --export none net.ini -- --threads 1
  assert_contains stdout 'net: WORSE accuracy;' 'accuracy missing (was '
  for filter in 'error' 'empty'; do
    echo $filter >filter
    exits_with 1 nightly --export none net.ini -- --threads 1
  done
  assert_equal "$(readlink nightly/net/good)" "$good"
}

test_other_test_data_is_given_to_the_good_net_too() {
  tiny_config >net.ini
  succeeds nightly --export none net.ini -- --threads 1 --stop-at 30
  cp test-images 'a "b" #-images'
  { head -c 32 test-labels && tail -c 6 test-labels | tr '\0\1\2' '\1\2\0'; } >harder-labels
  local harder=(--test-data 'a "b" #-images' --set data.test_labels=harder-labels)
  succeeds nightly --export none net.ini -- --threads 1 "${harder[@]}"
  assert_contains stdout 'the test data has changed'
  assert_json nightly/net/history.jsonl 'map(.accuracies.accuracy) == [1, 0.8] and last.before.accuracies.accuracy == 0.8'

  { head -c 8 test-labels && head -c 30 /dev/zero; } >harder-labels
  exits_with 4 nightly --export none net.ini -- --threads 1 "${harder[@]}"
}

# As the first release left it: no checkpoint beside the export, and fewer fields.
test_an_older_folder_goes_on() {
  tiny_config >net.ini
  succeeds nightly net.ini -- --threads 1 --stop-at 25 --set train.test_every=0
  rm nightly/net/good/{checkpoint.safetensors,test-*.json}
  edit_history nightly/net/history.jsonl 'del(.config, .previous_run, .role, .exported_step, .test_id, .averaged, .last, .notes)'
  exits_with 4 nightly net.ini -- --threads 1 --learning-rate 5
  succeeds "$CTRAIN" test -w nightly/net/good/checkpoint.safetensors --threads 1 --json
  assert_json stdout '.[0] | .step == 25 and .accuracy > 0.9'
}

test_only_its_own_files_are_removed() {
  local name='a [b]+' folder own=(--keep 1 --repeat --export none 'a [b]+.ini' -- --threads 1)
  local home=nightly/$name
  tiny_config >"$name.ini"
  mkdir -p "$home/previous-run" "$home/nights/2020-01-01T000000Z" "$home/nights/2020-01-02T000000Z"
  touch "$home"/{previous-run/config.ini,history.new,nights/2020-01-01T000000Z/{log,notes},nights/2020-01-02T000000Z/{log,"$name.onnx"}}
  succeeds nightly "${own[@]}"
  [ ! -e "$home/nights/2020-01-02T000000Z" ] || fail 'an old night stayed'
  folder=$home/$(readlink "$home/good")
  mv "$folder" "$folder-keep"
  succeeds nightly "${own[@]}"
  assert_contains stdout '(was 1)'
  succeeds nightly "${own[@]}"
  ls "$folder-keep/log" "$home"/{previous-run/config.ini,history.new,nights/2020-01-01T000000Z/log}
  assert_equal "$(cd "$home" && echo previous-run*)" 'previous-run previous-run-2'

  rm "$home/good"
  mkdir "$home/good"
  exits_with 1 nightly "${own[@]}"
  assert_contains stdout "good is not this script's link"
  rmdir "$home/good"

  mkdir other
  sed 's/^steps = 40/steps = 50/' "$name.ini" >"other/$name.ini"
  exits_with 1 nightly "other/$name.ini"
  assert_contains stdout 'another config of that name'
  echo 'my notes' >nightly/summary.txt
  fails_with 2 "summary.txt is not this script's" nightly "${own[@]}"
  assert_contains nightly/summary.txt 'my notes'
}

test_nights_keep_apart_without_flock() {
  endless_config >net.ini
  mkdir bin
  printf '#!/bin/sh\necho "flock: 10: No locks available" >&2\nexit 71\n' >bin/flock
  chmod +x bin/flock
  PATH=$PWD/bin:$PATH
  setsid "$ROOT/scripts/nightly.sh" --time 1m net.ini -- --threads 1 --set train.log_every=1000 >summary &
  local first=$!
  await test -s nightly/net/run/metrics.jsonl
  run nightly net.ini
  kill -KILL -- "-$first"
  wait "$first" || true
  assert_contains stdout 'an earlier night is still running'
  rm -r nightly/net/run
  succeeds nightly --export none net.ini -- --threads 1 --steps 40
  [ ! -e nightly/net/lock.held ] || fail 'the lock stayed'
  echo 'elsewhere 1 1' >nightly/net/lock.held
  exits_with 1 nightly net.ini
  assert_contains stdout 'has no working flock' 'lock.held'
}

test_a_fall_in_speed_counts_also_across_a_failed_night() {
  tiny_config >net.ini
  succeeds nightly --export none net.ini -- --threads 1 --stop-at 20
  edit_history nightly/net/history.jsonl '.samples_per_second = 1e12'
  printf '{"name": "cut by a full di' >>nightly/net/history.jsonl
  exits_with 1 nightly net.ini -- --threads 1 --data absent
  exits_with 4 nightly --export none --speed-fall 0.2 --accuracy-fall 1 net.ini -- --threads 1
  assert_contains stdout 'net: WORSE speed;' '(was 1000000000000)'
  succeeds nightly --export none --speed-fall 0.9999 net.ini -- --threads 1 --steps 50 # the slower machine is the new bar
  assert_json nightly/net/history.jsonl 'map(.status) == ["ok", "failed", "worse", "ok"]'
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
  succeeds nightly "${flags[@]}" --steps 20
  succeeds nightly "${flags[@]}" --steps 20
  succeeds nightly "${flags[@]}" --steps 20
  assert_equal "$(echo nightly/net/previous-run*)" nightly/net/previous-run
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

test_a_moving_window_ships_the_newest_net() {
  [ -d "$SHARED_DATA/leela" ] || skip "needs Leela Zero chunks in $SHARED_DATA/leela"
  local small=(--threads 1 --batch-size 8 --set stem.filters=8 --set tower.filters=8 --set tower.blocks=1
    --set data.test_limit=16 --set train.test_every=2 --set train.average_refresh=2 --set data.test_share=0.5)
  mkdir chunks
  cp "$SHARED_DATA"/leela/train.[04].gz chunks # the second is held out
  script_the_tests '.accuracy = 0.5 - .step * 0.001'
  succeeds "$ROOT/scripts/nightly/leela.sh" chunks out 1h "${small[@]}" --stop-at 3
  assert_json out/leela-6x128/history.jsonl '.[0] | .exported_step == 3 and .notes == []'
}

# pass_chunk FILE: one position, in which Black passes.
pass_chunk() { { printf '%091d\n' 0{,,,}{,,,} && echo 0 && printf '0 %.0s' {1..361} && printf '1\n1\n'; } | gzip >"$1"; }

test_leela_example_takes_any_net_and_few_chunks() {
  local leela=$ROOT/scripts/nightly/leela.sh small=(--threads 1 --batch-size 8 --deterministic --stop-at 1)
  mkdir chunks
  # By its name games.1.gz is held out. First it is the empty chunk that leelaz may leave, and then the only sound one.
  pass_chunk chunks/games.0.gz && : >chunks/games.1.gz
  succeeds "$leela" --size 2x4 chunks 'my out' 1h "${small[@]}" --set train.average_refresh=1
  assert_equal "$(gzip -dc 'my out/leela-2x4/good/leela-2x4.txt.gz' | awk 'NR == 3 { print NF } END { print NR }' | xargs)" '4 35'
  assert_contains 'my out/leela-2x4/good/log' 'learning rate 0.02' 'averaged weights'
  pass_chunk chunks/games.1.gz && : >chunks/games.0.gz
  succeeds "$leela" --config="$ROOT/configs/leela-small.ini" chunks 'my out' 1h "${small[@]}"
  assert_equal "$(gzip -dc 'my out/leela-small/good/leela-small.txt.gz' | wc -l)" 51
  fails_with 2 Usage "$leela" --size 2 chunks out 1h
}

test_chunks_learnt_by_heart_set_no_bar_for_held_out_ones() {
  local leela=("$ROOT/scripts/nightly/leela.sh" --size 1x4 chunks out 1h --threads 1 --batch-size 8 --deterministic
    --set train.average_refresh=1)
  mkdir chunks
  pass_chunk chunks/games.0.gz
  script_the_tests '.accuracy = 1'
  succeeds "${leela[@]}" --stop-at 1
  pass_chunk chunks/games.1.gz # the first to be held out
  echo '.accuracy = 0.1' >filter
  run "${leela[@]}" --stop-at 2
  assert_json out/leela-1x4/history.jsonl 'map(.tested_on) == ["train", "window"]
    and .[1].worse - ["speed"] == [] and .[1].before.accuracies.accuracy == 0.1'
}

test_an_f1_is_judged_as_an_accuracy() {
  tiny_config | sed 's/accuracy/f1/' >net.ini
  succeeds nightly net.ini -- --threads 1
  assert_json nightly/net/history.jsonl '.[0].accuracies.f1 > 0.5'
}
