# shellcheck shell=bash
# `test_share` for records.
# shellcheck source=test/support/data.sh
source "$ROOT/test/support/data.sh"

# 20 ants, 10 bees and one cat, no two alike.
make_uneven_pets() {
  make_class "$1/ant" 0 0 20
  make_class "$1/bee" 1 0 10
  make_class "$1/cat" 2 0 1
}

tested_id() {
  succeeds on_cpu test --json "$@"
  jq -er .test_id stdout
}

test_a_test_of_the_checkpoint_takes_the_records_that_the_run_held_out() {
  make_uneven_pets pets
  write_net format=folder train=pets test_share=0.2
  succeeds on_cpu check -c net.ini
  assert_contains stdout 'train: 25 of 31 images of 3 classes' '25 sound' 'test: 6 held out of 31 images' '6 sound'
  succeeds train --json
  local id
  id=$(jq -er .test_id stdout)
  assert_equal "$(tested_id -w run/best.safetensors)" "$id"
  assert_json stdout '.[0].samples == 6'
  assert_lacks stderr warning
  sed '/^test_share/d' net.ini >other.ini
  assert_equal "$(tested_id -w run/best.safetensors -c other.ini)" "$id"
  succeeds on_cpu test -w run/best.safetensors --json --set data.test_limit=4
  assert_json stdout '.[0].samples == 4'
  succeeds on_cpu test -w run/best.safetensors --json --data pets
  assert_json stdout '.[0].samples == 31'
  mv pets moved
  assert_equal "$(tested_id -w run/best.safetensors --set data.train=moved)" "$id"
  THREADS=2 succeeds train --json --seed 5 --data moved
  assert_json stdout ".[0].test_id == \"$id\""
  succeeds on_cpu check -c net.ini --data moved --test-data moved
  assert_contains stdout 'train: 31 images' 'test: 31 images'
}

test_a_resumed_run_has_the_same_bits() {
  make_idx all 60 1x8x8 3
  write_net format=idx train=all-images train_labels=all-labels test_share=0.25
  succeeds train --epochs 2
  assert_json run/metrics.jsonl 'last | .step == 30 and .samples == 15'
  mv run whole
  succeeds train --epochs 2 --stop-at 7
  succeeds on_cpu train -o run --resume --deterministic
  assert_lacks stderr warning
  assert_same <(tensor_bytes whole/last.safetensors) <(tensor_bytes run/last.safetensors)
}

test_records_that_the_net_has_trained_on_are_not_tested_in_silence() {
  make_uneven_pets pets
  write_net format=folder train=pets
  succeeds train
  succeeds on_cpu test -w run/last.safetensors --set data.test_share=0.2
  assert_contains stderr 'held none of it out'
  succeeds on_cpu train -c net.ini -w run/last.safetensors -o tuned --set data.test_share=0.2
  assert_contains stderr 'held none of it out'
  succeeds train --set data.test_share=0.2
  succeeds on_cpu test -w run/last.safetensors --set data.test_share=0.5
  assert_contains stderr 'may have trained on 9 of the 15 test records'
  succeeds on_cpu test -w run/last.safetensors --set data.test_share=0.1
  assert_lacks stderr warning
  local file
  for file in pets/*/*; do mv "$file" "${file%.png}-new.png"; done
  succeeds on_cpu train -o run --resume --steps 9
  assert_contains stderr 'are not those that'
}

test_a_copy_of_a_held_out_image_is_left_out_of_training() {
  make_class pets/ant 0 0 10
  make_class pets/bee 1 0 10
  local file
  for file in pets/*/*; do cp "$file" "${file%.png}-copy.png"; done
  write_net format=folder train=pets test_share=0.1
  succeeds train
  assert_contains stderr 'which are in the test set too'
}

test_a_database_is_split_as_the_images_that_it_was_made_of() {
  make_uneven_pets pets
  write_net format=folder train=pets test_share=0.2 channel_order=rgb
  succeeds "$CTRAIN" pack pets -o db --encoded
  succeeds train --json
  local id
  id=$(jq -er .test_id stdout)
  assert_equal "$(tested_id -w run/last.safetensors --set data.format=lmdb --set data.train=db)" "$id"
  assert_lacks stderr warning
}

test_wrong_records_are_named_by_their_own_files() {
  make_uneven_pets pets
  write_learner train=pets test_share=0.5
  succeeds train
  mv pets/ant swapped && mv pets/bee pets/ant && mv swapped pets/bee
  succeeds on_cpu test -w run/last.safetensors --errors wrong.csv
  assert_contains wrong.csv .png,ant, .png,bee,
  assert_equal "$(grep -cE '/(ant|bee)/[0-9]+\.png,\1,' wrong.csv)" $(($(wc -l <wrong.csv) - 1))
}

test_too_few_records_give_no_tests() {
  make_pets pets 0 1
  write_net format=folder train=pets test_share=0.5
  succeeds train
  assert_contains stderr 'too few records to hold some out'
  fails_with 2 'too few records to hold some out' on_cpu test -w run/last.safetensors
}

test_a_message_gives_the_number_in_the_whole_set() {
  make_lmdb db 40:1x8x8:0 1:1x8x8:0:nan 40:1x8x8:1
  write_net format=lmdb train=db test_share=0.5
  fails_with 2 'record 40 (key 00000040)' on_cpu check -c net.ini
}
