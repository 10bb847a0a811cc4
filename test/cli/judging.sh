# shellcheck shell=bash disable=SC2016
# The metrics over a whole test set, the figures for each class, and the list of wrong records.
# shellcheck source=test/support/runs.sh
source "$ROOT/test/support/runs.sh"
# shellcheck source=test/support/judging.sh
source "$ROOT/test/support/judging.sh"
# shellcheck source=test/support/ranks.sh
source "$ROOT/test/support/ranks.sh"

CPU=(--device cpu --threads 1)
CASES=$ROOT/test/fixtures/judging

test_every_figure_equals_scikit_learns() {
  each_case "$CTRAIN" test "${CPU[@]}" --set train.test_batch_size=7
}

test_a_wrong_figure_would_be_noticed() {
  local change
  cp -r "$CASES/binary" case
  for change in '.line.auc += 1e-8' '.line.classes[0].count += 1' '.wrong |= .[1:]' '.line.auc = null'; do
    jq "$change" "$CASES/binary/expected.json" >case/expected.json
    ! (TEST_TRACE=/dev/null assert_like_scikit_learn case "$CTRAIN" test "${CPU[@]}") 2>/dev/null || fail "$change passed"
  done
}

test_ranks_give_the_same_figures() {
  need_ranks
  local case
  for case in unbalanced several; do
    assert_like_scikit_learn "$CASES/$case" on_ranks 3 test "${CPU[@]}" --set train.test_batch_size=5
  done
}

# The last metric reads a layer inside a fused chain.
test_metrics_change_no_weight_and_resume_exactly() {
  stateful_net
  local flags=(--set train.average=ema --set train.test_every=10 --set train.micro_batches=2)
  succeeds train plain "${flags[@]}"
  printf '%s\n' '[f1]' type=f1 '[auc]' type=auc '[inner]' type=mae input=conv1 target=conv1 >>net.ini
  flags+=(--set train.monitor=averaged.f1)
  succeeds train whole "${flags[@]}"
  assert_same <(tensor_bytes plain/last.safetensors) <(tensor_bytes whole/last.safetensors)
  assert_json whole/metrics.jsonl 'all(if .phase == "test" then .inner == 0 and .averaged.auc > 0 else has("f1") | not end)'
  succeeds train parts "${flags[@]}" --stop-at 15
  succeeds train parts "${flags[@]}" --resume
  assert_same_run whole parts
}

test_each_metric_says_which_way_is_better() {
  tiny_config | sed 's/^steps = .*/steps = 8\ntest_every = 2/' >base.ini
  cat base.ini <(printf '%s\n' '[f1]' type=f1) >net.ini
  succeeds train released --json
  assert_json stdout '.[0].monitor == "accuracy"'
  sed 's/accuracy/auc/' base.ini >net.ini
  succeeds train auc --json
  assert_json stdout ".[0] | .monitor == \"auc\" and .best.figure == $(jq -s 'map(.auc) | max' auc/metrics.jsonl)"
  sed 's/accuracy/mae/; s/softmax_loss/mse_loss/; s/^units = 3/units = 1/' base.ini >net.ini
  succeeds train mae --json
  assert_json stdout ".[0] | .monitor == \"mae\" and .best.figure == $(jq -s 'map(.mae | values) | min' mae/metrics.jsonl)"
  for format in onnx caffe; do
    succeeds "$CTRAIN" export -w mae/last.safetensors --format $format -o "net-$format"
  done
  succeeds "$CTRAIN" check -c net.ini "${CPU[@]}" --no-data
  succeeds "$CTRAIN" time -c net.ini "${CPU[@]}" --phase test --seconds 0.01
}

judges() { "$CTRAIN" test "${CPU[@]}" -c "$CASES/$1/net.ini" -w "$CASES/$1/weights.safetensors" "${@:2}"; }

test_metrics_that_do_not_suit_are_named() {
  fails_with 2 '`f1` needs classes' judges numbers --set mae.type=f1
  fails_with 2 '`mae` needs numbers' judges unbalanced --set auc.type=mae
  fails_with 2 'there is no class `4`' judges unbalanced --set binary.positive=4
  cat "$CASES/several/net.ini" <(printf '%s\n' '[top]' type=accuracy) >several.ini
  fails_with 0 'means little' "$CTRAIN" test "${CPU[@]}" -c several.ini -w "$CASES/several/weights.safetensors" \
    --data "$CASES/several/scores" --set "data.test_labels=$CASES/several/labels"
  fails_with 0 'all test records have the same label' judges one-label-only
  make_idx many 20000 1x1x1 2
  printf '%s\n' '[train]' batch_size=1 steps=1 learning_rate=0.1 '[data]' format=idx scale=0.004 {train,test}=many-images {train,test}_labels=many-labels keep_overlap=true \
    '[fc]' type=dense units=20000 '[cost]' type=softmax_loss '[auc]' type=auc >net.ini
  fails_with 2 'set `test_limit = 13421`' train run
}

# Pictures of one pixel, whose labels follow from their red.
make_shades() {
  local i
  for i in {0..19}; do
    "$TOOLS/make_images" 1 1x1 "$((i * 12)),9,9" "shades/$( ((i < 10)) && echo dark || echo '=light')/$i-" png
  done
  printf '%s\n' '[train]' batch_size=4 steps=100 learning_rate=0.1 '[data]' format=folder mean=114 scale=0.01 "$@" \
    '[fc]' type=dense units=classes >net.ini
}

test_the_wrong_files_are_listed_by_name() {
  make_shades train=shades test_share=0.3
  printf '%s\n' '[cost]' type=softmax_loss '[f1]' type=f1 average=binary positive=dark >>net.ini
  succeeds train run
  local test=("$CTRAIN" test "${CPU[@]}" -w run/last.safetensors --errors wrong.csv)
  # Swapping the classes' names makes every answer wrong.
  mkdir other && cp -r shades/dark other/=light && cp -r shades/=light other/dark
  echo damaged >other/dark/0.png
  succeeds "${test[@]}" --data other
  assert_contains stderr 'f1  precision  recall' '  dark'
  assert_equal "$(cut -d: -f1 stdout)" '20 samples, 1 skipped'
  assert_contains wrong.csv "$PWD/other/=light/0-0.png,'=light,dark,0.9" "$PWD/other/dark/19-0.png,dark,'=light,0.9"
  assert_lacks wrong.csv /0.png
  echo edited >>wrong.csv
  fails_with 2 'add --force' "${test[@]}"
  fails_with 2 'would replace the input' "${test[@]::8}" --errors shades/dark/0-0.png --force

  # Of a share that is held out, each row must name a file from the folder of its label.
  succeeds train dull --steps 1 --learning-rate 1e-9 --set fc.init=constant
  succeeds "$CTRAIN" test "${CPU[@]}" -w dull/last.safetensors --errors wrong.csv --force
  assert_equal "$(awk -F, 'NR > 1 { n = split($1, part, "/"); sub("^\047", "", $2); print part[n - 1] == $2 }' wrong.csv | sort -u)" 1
}

test_a_tables_numbers_are_judged_in_their_own_units() {
  make_shades train=masses.csv test=masses.csv
  find shades -name '*.png' | awk -F'[/-]' 'BEGIN { print "file,mass" } { print $0 "," 5000.5 + 10 * $3 * $3 }' >masses.csv
  printf '%s\n' '[cost]' type=mse_loss '[mae]' type=mae >>net.ini
  succeeds train run --learning-rate 0.01
  succeeds "$CTRAIN" predict "${CPU[@]}" -w run/last.safetensors shades --json
  local mae
  mae=$(jq -s 'map((.file | split("/")[-1] | split("-")[0] | tonumber) as $i | .values[0] - 5000.5 - 10 * $i * $i | fabs)
    | add / length' stdout)
  succeeds "$CTRAIN" test "${CPU[@]}" -w run/last.safetensors --json
  assert_json stdout ".[0] | .mae > 100 and (.mae - $mae | fabs) < 0.01 and (.targets[0] | .name == \"mass\") and .targets[0].mae == .mae"
}
