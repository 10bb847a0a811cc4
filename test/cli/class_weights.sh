# shellcheck shell=bash
# `class_weights` on the softmax and sigmoid losses.
# shellcheck source=test/support/data.sh
source "$ROOT/test/support/data.sh"
# shellcheck source=test/support/ranks.sh
source "$ROOT/test/support/ranks.sh"

FIXTURE=$ROOT/test/fixtures/class_weights

# write_floats FILE COUNT SEVERAL: three targets of 0 or 1 for each record. With SEVERAL, some have two ones.
write_floats() {
  local n
  printf '\0\0\10\2\0\0\0%b\0\0\0\3' "\\0$(printf %o "$2")" >"$1"
  for ((n = 0; n < $2; n++)); do
    printf '%b' "\\0$((n % 3 == 0))\\0$((n % 3 == 1))\\0$((n % 3 == 2 || $3 && n % 2))"
  done >>"$1"
}

write_sets() {
  cp "$FIXTURE/net.ini" .
  make_idx train 10 1x8x8 3 1
  make_idx test 8 1x8x8 3 2
  write_floats train-shares 10 0
  write_floats test-shares 8 0
  write_floats train-several 10 1
  write_floats test-several 8 1
}

last_loss() { jq -s 'map(select(.phase == "test")) | last.loss' "$1/metrics.jsonl"; }

test_training_and_tests_give_the_losses_of_pytorch() {
  write_sets
  local line flags
  while read -r line; do
    mapfile -t flags < <(jq -r '.keys | to_entries[] | "--set", "\(.key)=\(.value)"' <<<"$line")
    succeeds train "${flags[@]}"
    assert_near "$(last_loss run)" "$(jq .loss <<<"$line")" 2e-6
  done <"$FIXTURE/recorded.jsonl"
}

test_ranks_divide_by_the_weights_of_the_whole_batch() {
  need_ranks
  write_sets
  succeeds on_ranks 2 -c net.ini -o run --device cpu --threads 1 --set 'cost.class_weights=0.01, 0.2, 0.05'
  assert_near "$(last_loss run)" "$(jq -s 'first.loss' "$FIXTURE/recorded.jsonl")" 2e-6
}

test_a_checkpoint_keeps_balanced_weights_and_a_new_run_counts_again() {
  write_sets
  echo 'class_weights = balanced' >>net.ini
  succeeds train
  assert_contains stderr 'from 0.833 to 1.11'
  mv run whole
  succeeds train --stop-at 3
  succeeds on_cpu train -c net.ini -o run --resume --deterministic
  assert_same <(tensor_bytes whole/last.safetensors) <(tensor_bytes run/last.safetensors)
  rm train-images
  succeeds on_cpu test -w run/last.safetensors --json
  assert_near "$(jq .loss stdout)" "$(last_loss whole)" 1e-7
  make_idx train 4 1x8x8 3 1
  succeeds on_cpu train -w run/last.safetensors -o tuned
  assert_contains stderr 'from 0.667 to 1.33'
  succeeds on_cpu check -c net.ini --no-data --set data.shape=1x8x8
}

test_a_single_sigmoid_weighs_class_1_against_class_0() {
  write_sets
  make_idx train 5 1x8x8 2 1
  make_idx test 4 1x8x8 2 2
  succeeds train --set fc.units=1 --set cost.type=sigmoid_loss --set cost.class_weights=balanced
  assert_contains stderr 'from 1.5 to 1.5'
  fails_with 2 'reads 1 output; give' train --set fc.units=1 --set cost.type=sigmoid_loss --set 'cost.class_weights=1, 3'
}

test_balanced_weights_count_the_training_side_of_a_table() {
  cp "$FIXTURE/net.ini" .
  make_class photos 0 0 10
  local n
  { echo file,always,some,never && for n in {0..9}; do echo "photos/$n.png,1,$((n < 5)),0"; done; } >labels.csv
  sed -i '/^format/,/^test_labels/d; s/^shuffle.*/format = folder\ntrain = labels.csv/; s/softmax_loss/sigmoid_loss/' net.ini
  succeeds train --set cost.class_weights=balanced --set data.test_share=0.1
  grep -aqE '"class_counts": ?"9 9 [45] 0"' run/last.safetensors || fail 'the counts are not those of nine records'
  fails_with 2 'needs one class for each record' train --set data.balance=true
}

test_thousands_of_ones_change_no_bit() {
  write_sets
  succeeds train --set fc.units=3000
  mv run plain
  succeeds train --set fc.units=3000 --set "cost.class_weights=$(printf '1 %.0s' {1..3000})"
  assert_same <(tensor_bytes plain/last.safetensors) <(tensor_bytes run/last.safetensors)
}

test_weights_that_cannot_be_meant_are_refused() {
  write_sets
  fails_with 2 'has 2 numbers, but the loss reads 3 scores' train --set 'cost.class_weights=1, 2'
  fails_with 2 'nor sound numbers' train --set 'cost.class_weights=1, -2, 1'
  fails_with 2 'nor sound numbers' train --set cost.class_weights=balance
  fails_with 2 'are 0' train --set 'cost.class_weights=0, 0, 0'
  fails_with 2 'has another target' train --set cost.class_weights=balanced --set cost.target=fc
  fails_with 2 twice train --set cost.class_weights=balanced --set data.balance=true --set data.shuffle=true
}
