# shellcheck shell=bash
# IDX, LMDB, folders and lists as users bring them, sound and not.
# shellcheck source=test/support/data.sh
source "$ROOT/test/support/data.sh"

test_a_label_out_of_range_is_refused_before_step_1() {
  make_lmdb high 4:1x2x2:0 1:1x2x2:3
  make_lmdb low 2:1x2x2:0 1:1x2x2:-1
  write_net format=lmdb train=high
  fails_with 2 'high: record 4 (key 00000004): label 3 is outside the range 0 to 2' train
  [ ! -s run/metrics.jsonl ] || fail 'a step was taken'
  fails_with 2 'low: record 2 (key 00000002): label -1 is outside the range 0 to 2' train --data low
  succeeds train --data low --set cross_entropy.ignore_label=-1 --set accuracy.ignore_label=-1
  make_idx four 8 1x2x2 4
  write_net format=idx train=four-images train_labels=four-labels
  fails_with 2 'four-labels): record 3: label 3 is outside' train
}

test_mixed_sizes_need_a_crop() {
  make_lmdb db 3:3x8x8:0 1:3x8x9:1
  write_net format=lmdb train=db
  fails_with 2 '(key 00000003): it is 3x8x9, but the others are 3x8x8' train
  succeeds train --set data.crop=8
  fails_with 2 'it is 3x8x8, too small for a crop of 3x8x9' train --set data.crop=8x9
  fails_with 2 'is 3x4x4, but the data reaches the net as 3x8x8' train --set data.shape=3x4x4
}

test_one_number_resizes_the_shorter_side_for_any_crop() {
  make_lmdb db 3:1x4x8:0
  write_net format=lmdb train=db crop=10x20
  for size in 10 1e1 ' 10'; do succeeds on_cpu check -c net.ini --set "data.resize=$size"; done
  for size in 10x10 10X10 10×10; do fails_with 2 'does not fit' on_cpu check -c net.ini --set "data.resize=$size"; done
  fails_with 2 'does not fit' train --set data.resize=9
  fails_with 2 'too small for a crop' train --set data.resize=10 --set data.crop=20x10
  succeeds train --set data.resize=10
}

test_a_mean_file_has_the_size_before_cropping() {
  make_lmdb db 4:3x8x8:0
  make_photos photos
  succeeds "$CTRAIN" pack photos -o ten --resize 10x10 --mean ten.mean
  succeeds "$CTRAIN" pack photos -o eight --resize 8x8 --mean eight.mean
  write_net format=lmdb train=db mean_file=ten.mean
  fails_with 2 'is 3x10x10, but the records are 3x8x8' train
  succeeds train --set data.mean_file=eight.mean --set data.crop=6
  fails_with 2 'net.ini: ' train --set data.mean_file=net.ini
}

test_a_nan_in_float_data_names_its_record() {
  make_lmdb db 5:1x2x2:0:float 1:1x2x2:0:nan
  write_net format=lmdb train=db
  fails_with 2 'record 5 (key 00000005): value 2 is NaN' train
}

test_a_list_as_people_type_it() {
  make_images 3 4x4 9,9,9 pictures/ png
  (cd pictures && mv 0.png a.png && mv 1.png b.png && mv 2.png 'my c.png')
  printf '\xef\xbb\xbfa.png 0 \nb.png\t1\r\n\n my c.png 2' >pictures/list.txt
  write_net format=folder train=pictures/list.txt test=pictures/list.txt
  succeeds train
  assert_json run/metrics.jsonl 'last.samples == 3'
  assert_lacks stderr warning
  cp pictures/list.txt elsewhere.txt
  fails_with 2 'elsewhere.txt:1: ' train --data elsewhere.txt
  succeeds train --data elsewhere.txt --set data.root=pictures
  printf ' \r\n' >empty.txt
  fails_with 2 'empty.txt: the list is empty' train --data empty.txt
  printf 'pictures/a.png 0\npictures/b.png one\n' >words.txt
  fails_with 2 'words.txt:2: ' train --data words.txt
  printf 'pictures/a.png 0\n\npictures/b.png 3\n' >high.txt
  fails_with 2 'b.png: label 3 is outside' train --data high.txt
  assert_contains stderr high.txt:3
}

test_a_read_only_database_trains() {
  local as_user=() before
  [ "$(id -u)" != 0 ] || { need setpriv && as_user=(setpriv --reuid 65534 --regid 65534 --clear-groups); }
  cp "$CTRAIN" ctrain # the build folder may be closed to that user
  make_lmdb bare 5:1x2x2:0
  cp -r bare locked
  write_net format=lmdb train=locked
  succeeds train
  chmod 444 bare/data.mdb locked/{data,lock}.mdb
  chmod 555 bare locked
  mkdir -m 777 out
  before=$(ls -l --full-time bare locked)
  for db in bare locked bare/data.mdb; do
    XDG_CACHE_HOME=$PWD/out succeeds "${as_user[@]}" ./ctrain -c net.ini --data $db -o "out/$db" --device cpu --threads 1
  done
  assert_equal "$(ls -l --full-time bare locked)" "$before"
}

test_classes_are_whole_folder_names() {
  make_images 3 4x4 250,0,0 train/person/noperson png
  make_images 3 4x4 0,0,250 train/noperson/person png
  make_images 2 4x4 250,0,0 test/person/ png
  mkdir train/.thumbnails train/__MACOSX
  touch train/person/{.DS_Store,._0.png,notes.txt}
  write_net format=folder train=train test=test
  succeeds train
  assert_contains stderr '6 images of 2 classes' 'left out 1 file of other kinds: person/notes.txt'
  assert_json run/metrics.jsonl 'last | .samples == 2 and .accuracy == 1'
  make_images 1 4x4 0,250,0 test/per/ png
  fails_with 2 'is not one of the net' train
}

test_a_resumed_run_keeps_its_classes() {
  make_photos photos
  write_net format=folder train=photos resize=4 mean=128
  succeeds train --stop-at 4
  mv photos/blue photos/yellow
  fails_with 2 'is not one of the net' on_cpu train -c net.ini -o run --resume
  mv photos/yellow photos/blue
  mkdir photos/amber
  succeeds on_cpu train -c net.ini -o run --resume
  succeeds on_cpu predict -w run/last.safetensors --json photos/red/0.png
  assert_json stdout '.[0] | .classes[0] == "red" and .labels[0] == 2'
}

test_figures_do_not_depend_on_the_test_batch() {
  make_lmdb db 3:1x4x4:0 2:1x4x4:1 2:1x4x4:2
  write_net format=lmdb train=db test=db
  succeeds train --steps 1
  for size in 1 3 100; do
    on_cpu test -w run/last.safetensors --json --quiet --set train.test_batch_size=$size
  done >figures
  # shellcheck disable=SC2016
  assert_json figures '.[0] as $first | length == 3 and
    all(.samples == 7 and .accuracy == $first.accuracy and (.loss - $first.loss | fabs) < 1e-6)'
}

test_a_resumed_run_goes_on_in_the_data() {
  make_lmdb db 4:3x6x6:0 3:3x6x6:1 3:3x6x6:2
  write_net format=lmdb train=db crop=4 mirror=true mixup=0.4 '[drop]' type=dropout
  succeeds train
  mv run whole
  succeeds train --stop-at 3
  succeeds on_cpu train -c net.ini -o run --deterministic --resume
  assert_same <(tensor_bytes run/last.safetensors) <(tensor_bytes whole/last.safetensors)
  succeeds train --stop-at 3
  make_lmdb longer 5:3x6x6:0 3:3x6x6:1 3:3x6x6:2
  succeeds on_cpu train -c net.ini -o run --resume --data longer
  assert_contains stderr 'longer has changed since the checkpoint'
}

test_a_bad_image_is_named_once_and_skipped() {
  make_photos photos
  head -c 200 photos/blue/0.jpeg >photos/blue/cut.jpg
  echo '<html>' >photos/red/page.png
  ln -s nowhere photos/red/link.png
  make_images 1 4x4 1,2,3 small jpg # its header is made to claim 60,000 x 60,000 pixels
  LC_ALL=C sed 's/\xff\xc0\x00\x11\x08..../\xff\xc0\x00\x11\x08\xea\x60\xea\x60/' small0.jpg >photos/red/vast.jpg
  write_net format=folder train=photos resize=8 max_skipped=0.4
  THREADS=2 succeeds train --steps 20
  assert_contains stderr 'cut.jpg: a damaged JPEG' 'page.png: this is a web page' 'link.png: cannot read' \
    'vast.jpg: the image claims 60000x60000 pixels'
  assert_equal "$(grep -c '; skipped' stderr)" 4
  succeeds on_cpu check -c net.ini
  assert_contains stdout '8 sound, 4 skipped, 0 that would stop a run'
  truncate -s 10 photos/blue/*
  fails_with 2 'of its 12 images cannot be read' train
}

test_check_names_every_bad_record() {
  make_lmdb db 70:1x2x2:0 1:1x2x2:7 70:1x2x2:1 1:1x2x3:0 1:1x2x2:0:float
  make_lmdb good 5:1x2x2:0
  write_net format=lmdb train=db test=good
  THREADS=2 fails_with 2 '(key 00000070): label 7' on_cpu check -c net.ini
  assert_contains stderr '(key 00000141): it is 1x2x3' '(key 00000142): it holds floats'
  assert_contains stdout '140 sound, 0 skipped, 3 that would stop a run' '5 sound, 0 skipped, 0 that'
}

test_damaged_databases_are_named() {
  make_lmdb db 300:3x8x8:0
  mkdir cut empty short level
  head -c 20480 db/data.mdb >cut/data.mdb
  head -c 100 db/data.mdb >short/data.mdb
  touch empty/data.mdb level/CURRENT
  write_net format=lmdb
  fails_with 2 'cut: the database is cut short' train --data cut
  fails_with 2 'short: MDB_INVALID' train --data short
  fails_with 2 'empty: the database file is empty' train --data empty
  fails_with 2 'level: a LevelDB database' train --data level
  fails_with 2 'holds no data.mdb' train --data .
  fails_with 2 'absent: cannot open' train --data absent
}

test_damaged_idx_files_are_named() {
  make_idx a 30 1x4x4 3
  make_idx b 31 1x4x4 3
  gzip -k a-images
  head -c -1 a-images >short
  head -c -3 a-images.gz >cut.gz
  write_net format=idx train=a-images.gz train_labels=a-labels
  succeeds train
  fails_with 2 'short: the header promises 30 records' train --data short --set data.train_labels=a-labels
  fails_with 2 'cut.gz: the gzip data is cut' train --data cut.gz --set data.train_labels=a-labels
  fails_with 2 'b-images has 31 records but' train --data b-images --set data.train_labels=a-labels
  fails_with 2 'as a label file does' train --data a-labels
  fails_with 2 'not an IDX file' train --data net.ini
  cp b-images unlabelled
  fails_with 2 'test_labels' train --test-data unlabelled
}

test_a_large_idx_file_is_read_record_by_record() {
  printf '\0\0\10\3\0\4\20\0\0\0\0\40\0\0\0\40' >images # 266,240 x 32 x 32, with a white last pixel
  printf '\0\0\10\1\0\4\20\0' >labels
  truncate -s +$((266240 * 1024 - 1)) images
  printf '\377' >>images
  truncate -s +266239 labels
  printf '\1' >>labels
  write_net format=idx {train,test}=images {train,test}_labels=labels test_limit=2 '[top]' type=max_pool global=true
  succeeds "$TOOLS/peak_memory" peak "$CTRAIN" -c net.ini -o run --device cpu --threads 1
  is_sanitized || assert_json peak '.[0] < 64 * 1024'
  succeeds "$TOOLS/print_outputs" top test -w run/last.safetensors --device cpu --threads 1
  assert_json stdout 'map(.top[0] / 0.004 | round) == [0, 255]'
}

test_a_key_without_effect_is_refused() {
  make_lmdb db 3:1x4x4:0:float
  write_net format=lmdb train=db
  fails_with 2 'has no meaning with format = lmdb' train --set data.window=5
  fails_with 2 'has 3 numbers, but the data has 1 channel' train --set data.mean=1,2,3
  fails_with 2 'needs a size' train --set data.resized_crop=0.5
}

test_the_manual_follows_the_option_table() {
  "$TOOLS/print_data_keys" >expected
  sed -n '/^| Key | Default /,$p' "$ROOT/docs/data.md" | diff - expected ||
    fail "replace the end of docs/data.md with the output of $TOOLS/print_data_keys"
}

test_the_example_in_the_manual_runs() {
  make_photos photos/train
  make_images 1 9x9 220,30,30 photos/test/red/ jpg
  example() { sed -n "/^\`\`\`$1\$/,/^\`\`\`\$/{/^\`/!p}" "$ROOT/docs/data.md"; }
  example ini >net.ini
  # shellcheck disable=SC2016
  succeeds bash -ec 'ctrain() { "$CTRAIN" "$@" --threads 1; }; '"$(example sh)"
  assert_contains stdout photos/test/red/0.jpg: 'packed-run: finished'
}
