# shellcheck shell=bash
# ctrain pack and ctrain predict.
# shellcheck source=test/support/data.sh
source "$ROOT/test/support/data.sh"

# The first value of each channel of each test record, as the net sees it, sorted and without repeats.
colours_seen() {
  write_net "$@" shape=3x2x2 '[same]' type=max_pool global=true
  sed -i '/^scale/d; /^\[fc\]/,$d' net.ini
  printf '%s\n' '[fc]' type=dense units=3 '[cross_entropy]' type=softmax_loss >>net.ini
  train --quiet --steps 1 --learning-rate 1e-9
  "$TOOLS/print_outputs" same test -w run/last.safetensors --device cpu --threads 1 | jq -sc 'map(.same) | unique'
}

test_packed_records_are_in_caffes_order() {
  make_images 3 6x8 200,100,0 photos/a/ png
  make_images 1 6x8 40,20,8 photos/b/ png
  succeeds "$CTRAIN" pack photos -o raw --resize 2x2 --mean mean.binaryproto
  assert_contains stdout '4 colour images' '0 skipped'
  succeeds "$CTRAIN" pack photos -o encoded --resize 2x2 --encoded
  assert_equal "$(cat raw/classes.txt)" $'a\nb'
  for db in raw encoded; do
    assert_equal "$(colours_seen format=lmdb train=$db test=$db)" '[[0,100,200],[8,20,40]]'
    assert_equal "$(colours_seen format=lmdb train=$db test=$db channel_order=rgb)" '[[40,20,8],[200,100,0]]'
  done
  assert_equal "$(colours_seen format=lmdb train=raw test=raw mean_file=mean.binaryproto)" '[[-2,20,40],[6,-60,-120]]'
  assert_equal "$(colours_seen format=folder train=photos test=photos resize=2)" '[[40,20,8],[200,100,0]]'
}

test_pack_gives_the_same_bytes_on_any_threads() {
  make_photos photos
  echo junk >photos/red/bad.jpg
  succeeds "$CTRAIN" pack photos -o one --encoded --threads 1
  assert_contains stderr 'bad.jpg: neither a JPEG nor a PNG file; skipped' 'the images differ in size'
  assert_contains stdout '8 colour images' '1 skipped'
  succeeds "$CTRAIN" pack photos -o deep/four/ --encoded --threads 4
  assert_same one/data.mdb deep/four/data.mdb
}

test_pack_takes_a_list_and_keeps_grey() {
  make_images 2 4x4 77 pictures/ png
  printf '1.png 2\n0.png 0\n' >list.txt
  fails_with 2 'add --root' "$CTRAIN" pack list.txt -o db
  succeeds "$CTRAIN" pack list.txt --root pictures -o db
  assert_contains stdout '2 grey images'
  assert_contains db/data.mdb 00000000_1.png 00000001_0.png
}

test_pack_leaves_nothing_half_written() {
  make_photos photos
  make_images 2 600x600 1,2,3 large/a/ jpg
  mkdir out out/taken
  touch out/taken/precious
  fails_with 2 'exists already' "$CTRAIN" pack photos -o out/taken
  fails_with 2 '--mean needs one size' "$CTRAIN" pack photos -o out/db --mean out/mean
  fails_with 2 'absent/mean' "$CTRAIN" pack photos -o out/db --resize 4 --mean absent/mean
  # shellcheck disable=SC2016
  fails_with 1 'cannot write' bash -c 'ulimit -f 500 && exec "$CTRAIN" pack large -o out/db --mean out/mean'
  yes 'a/0.jpg 0' | head -n 100000 >large/list.txt
  "$CTRAIN" pack large/list.txt -o out/db --resize 2 --threads 1 2>stderr &
  until compgen -G 'out/.db*/data.mdb' >/dev/null; do sleep 0.02; done
  kill -TERM $!
  exits_with 143 wait $!
  assert_equal "$(find out -mindepth 1 | sort | xargs)" 'out/taken out/taken/precious'
}

test_test_and_training_databases_must_agree_on_classes() {
  make_photos photos
  succeeds "$CTRAIN" pack photos -o all --resize 4
  rm -r photos/blue
  succeeds "$CTRAIN" pack photos -o some --resize 4
  write_net format=lmdb train=all test=some
  fails_with 2 "differs from the training set's classes" train
}

test_predict_needs_only_the_checkpoint() {
  make_photos photos
  make_images 1 300x200 230,20,20 new/ jpg
  make_images 1 3x3 20,20,230 'new/é "x' png
  succeeds "$CTRAIN" pack photos -o raw --resize 6x6
  succeeds "$CTRAIN" pack photos -o encoded --resize 6x6 --encoded
  for source in 'format=lmdb train=raw' 'format=lmdb train=encoded' 'format=folder train=photos resize=6'; do
    # shellcheck disable=SC2086
    write_net $source crop=4 mean=128
    succeeds train --steps 20
    mkdir away && mv photos raw encoded away
    succeeds on_cpu predict -w run/last.safetensors --json new/0.jpg new/é*
    assert_json stdout 'map(.classes[0]) == ["red", "blue"] and .[1].file == "new/é \"x0.png" and
      all(.probabilities | length == 3 and .[0] > 0.8 and . == (sort | reverse) and (add - 1 | fabs) < 1e-5)'
    mv away/* . && rmdir away
  done
}

test_predict_sees_a_file_as_a_test_does() {
  mkdir -p photos/{a,b,c}
  for class in a b c; do cp "$ROOT/test/fixtures/images/colour.jpg" photos/$class; done
  succeeds "$CTRAIN" pack photos -o db --resize 8x8
  write_net format=lmdb train=db test=db crop=6 mean=128
  succeeds train --steps 1
  local loss
  loss=$(jq -s last.loss run/metrics.jsonl)
  for config in '' --config=net.ini; do
    succeeds on_cpu predict $config -w run/last.safetensors --json photos/a/colour.jpg
    assert_near "$(jq '.probabilities | map(log) | -add / 3' stdout)" "$loss" 1e-5
  done
}

test_predict_goes_on_past_a_bad_file() {
  make_idx digits 12 1x4x4 3
  make_photos photos
  write_net format=idx train=digits-images train_labels=digits-labels
  succeeds train
  fails_with 2 '2 of 7 files could not be read' \
    on_cpu predict -w run/last.safetensors --top-k 1 photos/red/* net.ini photos/green/more/* absent.png
  assert_equal "$(grep -cE '^photos/.*: [012] \([0-9.]+%\)$' stdout)" 5
  printf 'zero\r\none\r\ntwo\r\n' >names.txt
  succeeds on_cpu predict -w run/last.safetensors --json --set data.classes=names.txt photos/red/0.png
  assert_json stdout '.[0].classes | sort == ["one", "two", "zero"]'
}

test_predict_gives_what_the_loss_stands_for() {
  make_images 1 2x2 200 grey png
  printf '\0\0\10\3\0\0\0\1\0\0\0\2\0\0\0\2\310\310\310\310' >images
  printf '\0\0\10\2\0\0\0\1\0\0\0\3\1\0\1' >targets
  write_net format=idx train=images train_labels=targets
  sed -i '/^\[accuracy\]/,$d' net.ini
  succeeds train --set cross_entropy.type=sigmoid_loss --steps 200
  succeeds on_cpu predict -w run/last.safetensors --json grey0.png
  assert_json stdout '.[0] | .classes[2] == 1 and (.probabilities | .[1] > 0.95 and .[2] < 0.05)'
  succeeds train --set cross_entropy.type=mse_loss --steps 200
  succeeds on_cpu predict -w run/last.safetensors --json grey0.png
  assert_json stdout '.[0].values | map(. * 100 | round) == [100, 0, 100]'
}

test_one_sigmoid_output_predicts_either_class() {
  make_images 3 4x4 220,30,30 photos/cat/ png
  make_images 3 4x4 30,30,220 photos/dog/ png
  write_net format=folder train=photos
  sed -i 's/units=3/units=1/; s/softmax_loss/sigmoid_loss/' net.ini
  fails_with 2 '[accuracy] reads one score' train
  sed -i '/^\[accuracy\]/,$d' net.ini
  succeeds train --steps 40
  succeeds on_cpu predict -w run/last.safetensors --json photos/cat/0.png photos/dog/0.png
  assert_json stdout 'map(.classes) == [["cat", "dog"], ["dog", "cat"]] and
    all(.[].probabilities; first > 0.9 and (add - 1 | fabs) < 1e-6)'
}
