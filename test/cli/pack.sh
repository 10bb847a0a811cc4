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
  assert_contains stderr 'bad.jpg: ' '; skipped' 'the images differ in size'
  assert_contains stdout '8 colour images' '1 skipped'
  succeeds "$CTRAIN" pack photos -o deep/four/ --encoded --threads 4
  assert_same one/data.mdb deep/four/data.mdb
}

test_pack_takes_a_list_and_keeps_grey() {
  make_images 2 4x4 77 pictures/ png
  printf '1.png 2\n0.png 0\n' >list.txt
  fails_with 2 'give pack that --root' "$CTRAIN" pack list.txt -o db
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

test_the_mean_replaces_nothing_of_the_users() {
  make_images 2 4x4 10,20,30 photos/a/ png
  printf 'photos/a/%s.png 0\n' 0 1 >list.txt
  succeeds "$CTRAIN" pack photos -o other --resize 2 --mean other.mean
  write_net format=lmdb train=other
  succeeds train --steps 1
  ln -s list.txt link
  local before
  before=$(find list.txt photos other* run net.ini -type f | sort | xargs cat | cksum)
  for input in list.txt link photos/a/1.png; do
    fails_with 2 'would replace the input' "$CTRAIN" pack list.txt -o db --mean $input --force
  done
  fails_with 2 'is a checkpoint' "$CTRAIN" pack list.txt -o db --mean run/last.safetensors --force
  for file in other.mean net.ini; do fails_with 2 'add --force' "$CTRAIN" pack list.txt -o db --mean $file; done
  for file in other/{data.mdb,classes.txt}; do
    fails_with 2 'belongs to another database' "$CTRAIN" pack list.txt -o db --mean "$file" --force
  done
  for place in db db/ db/data.mdb ./db/classes.txt db/more/mean; do
    fails_with 2 'the database needs that place' "$CTRAIN" pack list.txt -o db --mean $place
  done
  assert_equal "$(find list.txt photos other* run net.ini -type f | sort | xargs cat | cksum)" "$before"
  [ ! -e db ] || fail 'a database was written'

  succeeds "$CTRAIN" pack list.txt -o db --mean db/mean.binaryproto
  rm -r other
  ln -s other.mean mean-link
  succeeds "$CTRAIN" pack list.txt -o other --mean mean-link
  assert_same other.mean db/mean.binaryproto
  succeeds "$CTRAIN" pack list.txt -o third --mean net.ini --force
  assert_same net.ini db/mean.binaryproto
}

test_an_empty_folder_is_filled_under_any_name() {
  make_images 2 4x4 10,20,30 photos/a/ png
  succeeds "$CTRAIN" pack photos -o plain
  mkdir -p linked slashed here disk/lost+found hidden
  mkdir -m 750 private
  touch hidden/.gitkeep
  ln -s linked link && ln -s slashed slash && ln -s absent dangling
  for out in link slash/ dangling disk hidden private/.; do succeeds "$CTRAIN" pack photos -o $out; done
  (cd here && "$CTRAIN" pack ../photos -o . --mean mean && assert_equal "$(echo * .[!.]*)" 'channels-bgr classes.txt data.mdb mean pack.ini .[!.]*')
  for db in linked slashed absent disk hidden private here; do assert_same plain/data.mdb $db/data.mdb; done
  assert_equal "$(readlink link) $(stat -c %a private) $(ls hidden/.gitkeep)" 'linked 750 hidden/.gitkeep'
}

# The values of a mean file that has at most 31 of them.
mean_values() { tail -c +11 "$1" | od -An -v -tf4 | xargs; }

test_one_colour_image_among_many_keeps_its_colour() {
  make_images 200 1x1 0 photos/a/ png
  make_images 1 1x1 201,0,0 photos/a/1_ png
  succeeds "$CTRAIN" pack photos -o db --mean mean
  assert_contains stdout '201 colour images'
  assert_equal "$(mean_values mean)" '0 0 1'
  succeeds "$CTRAIN" pack photos -o grey --channels 1
  assert_contains stdout '201 grey images'
}

test_pack_resizes_as_pillow_or_as_caffe() {
  mkdir -p photos/a
  printf 'P5 4 1 255\n\0\0\0\360' >photos/a/0.pgm
  succeeds "$CTRAIN" pack photos -o smooth --resize 1x1 --mean smooth/mean
  succeeds "$CTRAIN" pack photos -o sharp --resize 1x1 --mean sharp/mean --no-antialias --channels 3
  assert_equal "$(mean_values smooth/mean), $(mean_values sharp/mean)" '50, 0 0 0'
  for db in smooth sharp; do
    write_net format=lmdb train=$db test=$db mean=9
    succeeds train --steps 1
    local loss
    loss=$(jq -s last.loss run/metrics.jsonl)
    succeeds on_cpu predict -w run/last.safetensors --json photos/a/0.pgm
    assert_near "$(jq '-(.probabilities[.labels | index(0)] | log)' stdout)" "$loss" 1e-5
  done
}

test_packing_keeps_all_bits() {
  mkdir -p photos/{a,b}
  printf 'P6 1 1 4095\n\0\1\0\2\17\377' >photos/a/0.ppm
  printf 'P6 1 1 4095\n\0\3\0\4\0\0' >photos/b/0.ppm
  succeeds "$CTRAIN" pack photos -o db --resize 2x2 --encoded
  local in_levels='map(map(. * 4095 / 255 * 100 | round / 100))'
  assert_equal "$(colours_seen format=lmdb {train,test}=db | jq -c "$in_levels")" '[[0,4,3],[4095,2,1]]'
  assert_equal "$(colours_seen format=lmdb {train,test}=db channel_order=rgb | jq -c "$in_levels")" '[[1,2,4095],[3,4,0]]'
}

test_pack_skips_only_a_few_images() {
  make_images 20 2x2 9 photos/a/ png
  for n in 1 2 3; do echo junk >photos/a/$n.png; done
  fails_with 2 'more than 2 of its 20 images cannot be read, so nothing was written' "$CTRAIN" pack photos -o db
  succeeds "$CTRAIN" pack photos -o db --max-skipped 0.15
  assert_contains stdout '17 grey images' '3 skipped'
}

test_a_database_keeps_its_notes_when_named_by_its_file() {
  make_images 3 2x2 200,100,0 photos/a/ png
  make_images 1 2x2 200,100,0 photos/b/ png
  succeeds "$CTRAIN" pack photos -o db
  for notes in all released; do
    [ $notes = all ] || rm db/pack.ini
    assert_equal "$(colours_seen format=lmdb {train,test}=db/data.mdb channel_order=rgb)" '[[200,100,0]]'
    succeeds on_cpu predict -w run/last.safetensors --json photos/a/0.png
    assert_json stdout '.[0].classes | contains(["a", "b"])'
  done
}

test_databases_are_matched_by_their_class_names() {
  make_photos photos
  succeeds "$CTRAIN" pack photos -o all --resize 4
  rm -r photos/blue
  succeeds "$CTRAIN" pack photos -o some --resize 4
  write_net format=lmdb train=all test=some mean=128 keep_overlap=true
  succeeds train --steps 30
  assert_json run/metrics.jsonl 'last | .samples == 5 and .accuracy == 1'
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
