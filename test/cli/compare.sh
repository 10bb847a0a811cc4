# shellcheck shell=bash
# ctrain compare.

train() { "$CTRAIN" -c net.ini --threads 1 --deterministic --quiet -o "$@"; }
compare() { succeeds "$CTRAIN" compare "$@"; }
# Every name, size, time and byte under the working folder's runs.
snapshot() { find "$@" -printf '%p %s %T@ %l\n' -type f -exec cksum {} + | sort; }

test_the_starting_weights_count_as_a_key() {
  tiny_config >net.ini
  train first
  train flag -w first/last.safetensors --stop-at 5
  train flag --resume
  train key --set train.weights=first/last.safetensors
  compare first flag key --json
  assert_json stdout '.[0].keys | length == 1 and .[0].key == "weights" and (.[0].values | .[0] == null and .[1] == .[2])'
}

test_compare_gives_the_best_tests_and_only_the_keys_that_differ() {
  tiny_config | sed 's/^log_every.*/&\ntest_every = 10\nmonitor = loss/' >net.ini
  ln -s . here
  train plain --json >plain.json
  train fast --json --learning-rate 0.3 --set conv1.filters=5 >fast.json
  train spelt --learning-rate 2e-2 --set train.momentum=.90 --set train.optimizer=SGD --set train.nesterov=no \
    --set train.test_batch_size=8 --set data.mirror=false --set data.test=here/test-images \
    --set data.test_labels=here/test-labels --set conv1.stride=1x1 --set conv1.kernel=3x3 --set conv1.bias=true \
    --set pool1.stride=2 --set pool1.input=conv1 --set fc1.lr_mult=1.0
  snapshot plain fast spelt >before
  compare plain fast/ spelt --json
  assert_json stdout '.[0] | .comparable and .keys == [
    {section: "train", key: "learning_rate", values: ["0.02", "0.3", "0.02"]},
    {section: "conv1", key: "filters", values: ["4", "5", "4"]}] and
    (.runs | map([.folder, .state, .step, .test_set]) == [["plain", "fast", "spelt"][] | [., "finished", 40, 1]])'
  cat stdout plain.json fast.json >both
  assert_json both '(.[0].runs[:2] | map(.best | [.step, .figure])) == (.[1:] | map(.best | [.step, .figure]))'
  compare plain fast
  assert_contains stdout 'Keys that differ' train.learning_rate conv1.filters '* marks'
  assert_lacks stdout 'different data' momentum
  compare plain spelt
  assert_contains stdout 'No key differs'
  assert_lacks stdout '*'
  assert_equal "$(snapshot plain fast spelt)" "$(<before)"

  sed -i 's/^learning_rate.*/learning_rate = 7/' spelt/config.ini
  rm plain/*.safetensors
  compare plain spelt --json
  assert_json stdout ".[0] | .keys == [] and .runs[0].best.step == $(jq .best.step plain.json)"
}

test_compare_tells_test_sets_by_their_records() {
  tiny_config >net.ini
  train first
  mkdir copy && cp test-* copy
  train moved --set data.test=copy/test-images --set data.test_labels=copy/test-labels --set data.mean=100
  train untested --set data.test= --set data.test_labels=
  make_idx test 30 1x8x8 3 9
  train changed
  compare first moved untested --json
  assert_json stdout '.[0] | .comparable and (.runs | map(.test_set) == [1, 1, null] and .[2].best == null)'
  compare first changed moved --json
  assert_json stdout '.[0] | (.comparable | not) and (.runs | map(.test_set)) == [1, 2, 1]'
  compare first changed -o page.html
  assert_contains stdout 'tested on different data' 'test set'
  assert_contains page.html 'tested on different data'
  assert_lacks stdout '*'
}

test_compare_follows_a_run_through_a_kill_and_a_resume() {
  tiny_config >net.ini
  state() { [ "$("$CTRAIN" compare run --json 2>/dev/null | jq -r '.runs[0] | "\(.state) \(.best != null)"')" = "$1" ]; }
  "$CTRAIN" -c net.ini --threads 1 --deterministic --quiet -o run --set train.steps= &
  await state 'running true'
  await grep -q 'The test of best.safetensors' run/report.html
  kill -KILL $!
  wait $! || true
  printf '{"step": 9' >>run/metrics.jsonl
  state 'killed true'
  train run --resume --time-limit 0.01s
  state 'stopped true'
  exits_with 3 train diverged --learning-rate 1e30
  compare diverged --json
  assert_json stdout '.[0].runs[0].state == "failed"'
}

test_compare_reads_the_runs_of_the_first_release() {
  cp -r "$ROOT"/test/fixtures/format-1/{sgd,adam,images/run} .
  compare sgd adam run --json -o page.html
  assert_json stdout '.[0] | (.runs | map(.step)) == [25, 25, 4] and any(.keys[]; .key == "optimizer") and
    (.runs[0] | .monitor == "accuracy" and .best.figure == .best.test.accuracy and .test_set == 1) and .runs[1].test_set == 1'
  compare sgd adam
  assert_contains stdout 'judged by its paths'

  tiny_config >/dev/null
  sed -E 's/^(train|test)(_labels)? = .*\//\1\2 = /; /^image_size/d' sgd/config.ini >net.ini
  train anew
  cp -r sgd resumed
  train resumed --resume
  for other in anew resumed; do
    compare sgd $other --json
    assert_json stdout '.[0].keys | map(.key) | sort == ["test", "test_labels", "train", "train_labels"]'
  done
}

test_compare_keeps_names_text_and_spares_files() {
  tiny_config >net.ini
  local odd=$'<b>\e[31m\xe9'
  train "$odd" --steps 10
  train 向日葵 --steps 20 -b 4
  compare "$odd" 向日葵 -o page.html
  assert_contains stdout '<b>\x1b[31m\xE9 ' $'\n向日葵           finished'
  assert_contains page.html '&#60;b&#62;' '<title>向日葵</title>' 'axis x">epoch<'
  assert_lacks page.html "<b>\\" $'\xe9'
  compare 向日葵 -o page.html
  echo mine >>page.html
  fails_with 2 'was edited' "$CTRAIN" compare 向日葵 -o page.html
  compare 向日葵 -o page.html --force
  fails_with 2 'would replace the input' "$CTRAIN" compare 向日葵 -o 向日葵/report.html --force
  fails_with 2 'end its name with .html' "$CTRAIN" compare 向日葵 -o table.csv
  fails_with 2 'holds no run' "$CTRAIN" compare 向日葵 .
  fails_with 2 'is no folder' "$CTRAIN" compare net.ini
}
