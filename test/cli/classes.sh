# shellcheck shell=bash
# Every set gives each class the number that the net learnt for it, or is refused.
# shellcheck source=test/support/data.sh
source "$ROOT/test/support/data.sh"

resume() { on_cpu train -c net.ini -o run --deterministic --resume "$@"; }

test_a_checkpoints_names_outlast_the_classes_file() {
  make_pets train 0 2
  make_pets test 2 1
  printf '%s\n' cat ant bee >names.txt
  write_learner train=train test=test classes=names.txt
  succeeds train
  mv run whole
  succeeds train --stop-at 30
  printf '%s\n' ant bee cat >names.txt
  assert_predicts test/cat/2.png cat 0
  assert_accuracy 1
  assert_accuracy 1 -c net.ini
  succeeds "$CTRAIN" export -w run/last.safetensors -o net.onnx
  assert_contains net.onnx $'cat\nant\nbee'
  succeeds resume --stop-at 45
  rm names.txt
  succeeds resume
  assert_same <(tensor_bytes run/last.safetensors) <(tensor_bytes whole/last.safetensors)
  assert_accuracy 1
}

test_a_lists_numbers_follow_the_file_only_if_they_changed_with_it() {
  make_pets train 0 2
  make_pets test 2 1
  make_pets other 3 1
  flat_list train ant=0 bee=1 cat=2 >train.txt
  flat_list test ant=0 bee=1 cat=2 >test.txt
  printf '%s\n' ant bee cat >names.txt
  write_learner train=train.txt test=test.txt classes=names.txt
  succeeds train --stop-at 50
  printf '%s\n' cat ant bee >names.txt
  assert_accuracy 1
  succeeds resume --stop-at 55
  assert_predicts test/cat/2.png cat 2
  flat_list train ant=1 bee=2 cat=0 >train.txt
  flat_list test ant=1 bee=2 cat=0 >test.txt
  assert_accuracy 1
  flat_list other ant=1 bee=2 cat=0 >new.txt
  flat_list other ant=0 bee=1 cat=2 >old.txt
  fails_with 2 'cannot be told which order' on_cpu test -w run/last.safetensors --test-data new.txt
  assert_accuracy 1 --test-data new.txt --set data.classes=names.txt
  assert_accuracy 1 --test-data old.txt --set data.classes=
  printf 'other/%s\n' 'ant/3.png 1' 'bee/3.png 2' 'cat/3.png 0' >telling.txt
  assert_accuracy 1 --test-data telling.txt
  succeeds resume
  assert_json run/metrics.jsonl 'map(select(.phase == "test")) | last.accuracy == 1'
  rm names.txt
  assert_accuracy 1
  assert_accuracy 1 --test-data new.txt
}

test_idx_labels_keep_their_meaning_when_a_name_is_corrected_or_moved() {
  tiny_config | sed 's/^format = idx/&\nclasses = names.txt/' >net.ini
  printf '%s\n' ant bea cat >names.txt
  succeeds train
  make_idx other 30 1x8x8 3 5
  printf '%s\n' ant bee cat >names.txt
  assert_accuracy 1 --test-data other-images --set data.test_labels=other-labels
  printf '%s\n' cat bea ant >names.txt
  assert_accuracy 1
  fails_with 2 'cannot be told which order' on_cpu test -w run/last.safetensors --test-data other-images \
    --set data.test_labels=other-labels
}

test_packed_databases_are_matched_by_name() {
  make_pets train 0 2
  make_class test/bee 1 2 1
  make_class test/cat 2 2 1
  succeeds "$CTRAIN" pack train -o train-db
  succeeds "$CTRAIN" pack test -o test-db
  write_learner train=train-db test=test-db
  sed -i s/=folder/=lmdb/ net.ini
  succeeds train
  assert_accuracy 1
  printf '%s\n' cat ant bee >names.txt
  succeeds train --set data.classes=names.txt
  assert_accuracy 1
  assert_predicts test/cat/2.png cat 0
  mv test/bee test/wasp
  succeeds "$CTRAIN" pack test -o odd-db
  fails_with 2 'is not one of the net' train --test-data odd-db
  printf '%s\n' Ameise Biene Katze >german.txt
  succeeds train --set data.classes=german.txt --set data.test=
  assert_predicts test/cat/2.png Katze 2
}

test_fine_tuning_keeps_the_numbers_of_a_loaded_head() {
  make_pets train 0 2
  write_learner train=train
  succeeds train
  mv run first
  rm -r train/ant
  succeeds train -w first/last.safetensors --steps 1
  assert_predicts train/cat/0.png cat 2
  for spelling in false No; do
    succeeds train -w first/last.safetensors --steps 1 --set fc.fresh=$spelling
    assert_predicts train/cat/0.png cat 2
  done
  make_class train/dog 3 0 2
  succeeds train -w first/last.safetensors
  assert_predicts train/cat/0.png cat 1
}

test_files_of_names_as_people_save_them() {
  make_class train/n01 0 0 2
  make_class train/n02 1 0 2
  make_class train/n03 2 0 2
  write_learner train=train classes=names.txt
  printf '\xef\xbb\xbfn03 cat, puss\r\nn01 ant\r\nn02 bee\r\n\r\n' >names.txt
  succeeds train
  assert_predicts train/n03/0.png 'n03 cat, puss' 0
  printf 'n02 B\xc3\xa4r\nn03\nn01\n' | iconv -f UTF-8 -t UTF-16 >names.txt
  succeeds train
  assert_predicts train/n02/0.png 'n02 Bär' 0
  printf '%s\n' n01 n02 n01 >names.txt
  fails_with 2 'names.txt:3: ' train
  assert_contains stderr 'is also on line 1'
  echo '{"0": "n01", "1": "n02", "2": "n03"}' >names.json
  fails_with 2 'this is a JSON text' train --set data.classes=names.json
  fails_with 2 'this is a PNG' train --set data.classes=train/n01/0.png
}

test_names_that_are_not_utf8_stay_apart() {
  make_class train/$'caf\xe8' 0 0 2
  make_class train/$'caf\xe9' 1 0 2
  make_class test/$'caf\xe9' 1 2 1
  write_learner train=train test=test
  succeeds train
  assert_accuracy 1
}

test_a_resumed_run_refuses_to_lose_classes() {
  make_pets train 0 2
  flat_list train ant=0 bee=1 cat=2 >train.txt
  write_learner train=train
  succeeds train --stop-at 5
  mv run stopped
  succeeds train
  mv run finished
  succeeds train --data train.txt --stop-at 5
  rm -r train/ant train/bee/*
  for folder in stopped finished; do
    fails_with 2 'has no records of 2 of the 3 classes' on_cpu train -o $folder --resume
  done
  sed -i '/ 1$/d' train.txt
  fails_with 2 'has no records of 1 of the 3 classes' on_cpu train -o run --resume
  make_lmdb db 2:1x2x2:0 2:1x2x2:1 2:1x2x2:2
  make_lmdb fewer 6:1x2x2:1
  write_net format=lmdb train=db
  succeeds train --stop-at 2
  fails_with 2 'has no records of 2 of the 3 classes' resume --data fewer
}

test_numbered_folders_agree_with_numbered_labels() {
  local class pairs=()
  for class in {0..11}; do
    make_class "folders/$class" "$class" 0 1
    make_class "others/$class" "$class" 1 1
    pairs+=("$class=$class")
  done
  flat_list others "${pairs[@]}" >list.txt
  write_learner train=folders test=list.txt
  sed -i 's/units=3/units=12/; s/steps=60/steps=300/; s/batch_size=3/batch_size=12/; s/rate=0.1/rate=1/' net.ini
  succeeds train
  assert_accuracy 1
  succeeds "$CTRAIN" pack folders -o folders-db
  succeeds "$CTRAIN" pack list.txt -o list-db
  succeeds train --set data.format=lmdb --data folders-db --test-data list-db
  assert_accuracy 1
  succeeds train --set data.format=lmdb --data list-db --test-data folders-db
  assert_accuracy 1
  succeeds train --data list.txt --test-data folders
  assert_accuracy 1
  mv folders/2 folders/002
  assert_accuracy 1
}

test_numbers_that_may_mean_two_things_are_refused() {
  make_pets train 0 2
  make_pets test 2 1
  write_learner train=train test=test.txt
  printf 'test/%s\n' 'ant/2.png 2' 'bee/2.png 0' 'cat/2.png 1' >test.txt
  succeeds train
  assert_accuracy 1
  printf 'train/%s\n' 'ant/0.png 1' 'bee/0.png 2' 'cat/0.png 0' >train.txt
  succeeds train --data train.txt --test-data test
  assert_accuracy 1
  fails_with 2 'number both lists alike' train --data train.txt
  printf '%s\n' ant bee cat >names.txt
  fails_with 2 "put that file's names in the order" train --data train.txt --set data.classes=names.txt
  flat_list train ant=1 bee=2 cat=0 >flat.txt
  fails_with 2 'nothing says which is which' train --data flat.txt --test-data test
  mv train/ant train/1 && mv train/bee train/2 && mv train/cat train/3
  flat_list test ant=1 bee=2 cat=3 >test.txt
  succeeds train
  assert_accuracy 1
  flat_list test ant=0 bee=1 cat=2 >test.txt
  assert_accuracy 1
  flat_list test ant=1 bee=2 >test.txt
  fails_with 2 'cannot be told whether' train
}

test_labels_start_at_0() {
  make_pets train 0 1
  printf '%s\n' ant bee cat >names.txt
  printf 'train/%s\n' 'ant/0.png 1' 'bee/0.png 2' 'cat/0.png 3' >train.txt
  write_learner train=train.txt classes=names.txt
  fails_with 2 'labels start at 0' train
  fails_with 2 'labels start at 0' train --set fc.units=4
  [ ! -e run/metrics.jsonl ] || fail 'a log was written'
  printf '%s\n' none ant bee cat >names.txt
  succeeds train --set fc.units=4
  assert_predicts train/cat/0.png cat 3
}

test_the_stored_order_of_sorted_data_gets_a_warning() {
  make_lmdb sorted 9:1x2x2:0 9:1x2x2:1 9:1x2x2:2
  write_net format=lmdb train=sorted shuffle=false
  succeeds train
  assert_contains stderr 'is sorted by class'
  make_idx mixed 27 1x2x2 3
  write_net format=idx train=mixed-images train_labels=mixed-labels shuffle=false
  succeeds train
  assert_lacks stderr 'is sorted by class'
}

# The limit on processor time is many times what linear work needs.
test_eighty_thousand_class_folders_are_numbered() {
  need perl
  make_images 1 2x2 9 one png
  local count=80000
  ! is_sanitized || count=4000
  mkdir class many
  mv one0.png class
  # Links, since a disk takes half a minute to delete so many folders.
  # shellcheck disable=SC2016
  perl -e 'symlink "../class", "many/$_" or die $! for 1 .. shift' $count
  write_net format=folder train=many
  (ulimit -t 20 && succeeds train --steps 1 --set fc.units=$count)
  assert_contains stderr "$count images of $count classes"
}
