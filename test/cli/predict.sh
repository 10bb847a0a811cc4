# shellcheck shell=bash
# `predict` on folders, the files that it writes, and --layer.
# shellcheck disable=SC2016 # backquotes are the messages' own
# shellcheck source=test/support/data.sh
source "$ROOT/test/support/data.sh"

predict() { on_cpu predict -w run/last.safetensors --deterministic "$@"; }

learn_pets() {
  make_pets pets 0 3
  write_learner train=pets
  succeeds train
}

# column FILE NUMBER: without the header. For cells that need no quotes.
column() { tail -n +2 "$1" | cut -d, -f"$2" | xargs; }

# The floats of an .npy file, or the numbers of a CSV file from a column on, as a JSON array.
npy_values() { od -An -v -j128 -tf4 "$1" | jq -sc .; }
csv_values() { tail -n +2 "$1" | cut -d, -f"$2"- | tr , '\n' | jq -sc .; }

assert_all_near() {
  jq -ne --argjson a "$1" --argjson b "$2" \
    '($a | length) > 0 and ($a | length) == ($b | length) and all([$a, $b] | transpose[]; .[0] - .[1] | fabs < 1e-5)' \
    >/dev/null || fail "$1 is not near $2"
}

test_a_folder_gives_a_table_in_byte_order() {
  learn_pets
  mkdir -p new/{b,b-2,.hidden,__MACOSX} empty
  cp pets/cat/0.png new/b/z.PNG
  cp pets/bee/0.png new/b-2/download
  cp pets/ant/0.png new/B.png
  cp pets/ant/0.png new/.hidden/a.png
  echo junk | tee new/{._B.png,.DS_Store,Thumbs.db,__MACOSX/._B.png} >/dev/null
  ln -s .. new/b/loop
  succeeds predict pets/cat/1.png new/ empty pets/bee/1.png -o found.csv
  assert_equal "$(head -1 found.csv)" file,class,probability,ant,bee,cat
  assert_equal "$(column found.csv 1)" 'pets/cat/1.png new/B.png new/b-2/download new/b/z.PNG pets/bee/1.png'
  assert_equal "$(column found.csv 2)" 'cat ant bee cat bee'
  assert_contains stderr 'left out 1 file of other kinds: Thumbs.db' 'empty: holds no images' 'Wrote found.csv'
  [ ! -s stdout ] || fail 'the results were printed too'
  fails_with 2 'empty: holds no images' predict empty -o none.csv
  [ ! -e none.csv ] || fail 'an empty table was written'
}

test_a_short_job_does_not_wait_for_the_tuner() {
  learn_pets
  export CTRAIN_CACHE_DIR=$PWD/cache
  succeeds on_cpu predict -w run/last.safetensors "$(find pets -type f | head -n 1)"
  assert_lacks stderr 'Timing the algorithms'
  succeeds on_cpu test -w run/last.safetensors --test-data pets
  assert_lacks stderr 'Timing the algorithms'
  succeeds on_cpu time -w run/last.safetensors --phase test --seconds 0.01
  assert_contains stderr 'Timing the algorithms'
}

test_all_forms_hold_the_same_numbers() {
  learn_pets
  predict pets --json >printed
  for ending in csv jsonl npy; do succeeds predict pets -o "out.$ending"; done
  assert_same printed out.jsonl
  local by_label='[.[] | [.labels, .probabilities] | transpose | sort[] | .[1]]'
  assert_all_near "$(csv_values out.csv 4)" "$(jq -sc "$by_label" printed)"
  assert_all_near "$(npy_values out.npy)" "$(jq -sc "$by_label" printed)"
  assert_all_near "$(column out.csv 3 | jq -sc .)" "$(jq -sc 'map(.probabilities[0])' printed)"
  # As numpy.save writes it.
  printf '\x93NUMPY\x01\x00v\x00%-117s\n' "{'descr': '<f4', 'fortran_order': False, 'shape': (9, 3), }" >header
  assert_same header <(head -c 128 out.npy)
  assert_same out.files.csv <(cut -d, -f1 out.csv)
}

test_unreadable_files_are_named_and_shift_no_row() {
  learn_pets
  mv pets/cat/2.png pets/cat/2.HEIC.png
  succeeds predict pets -o clean.npy
  echo junk | tee pets/ant/{00,01,02}.png pets/bee/1.jpg pets/cat/{0.heic,2.HEIC,9.heic} >/dev/null
  ln -s nowhere pets/lost
  for flags in '-b 1' '-b 2 --threads 3' '-b 4 --threads 2' '-b 64 --threads 5'; do
    # shellcheck disable=SC2086
    fails_with 2 '6 of 15 files could not be read' predict pets -o out.npy $flags
    assert_equal "$(sed -n 's/^warning: pets.\([^:]*\): .*skipped$/\1/p' stderr | xargs)" \
      'ant/00.png ant/01.png ant/02.png bee/1.jpg cat/9.heic lost'
    assert_same clean.files.csv out.files.csv
    assert_all_near "$(npy_values clean.npy)" "$(npy_values out.npy)"
    assert_contains out.npy '(9, 3)'
  done
  cp out.npy before
  fails_with 2 '2 of 2 files could not be read' predict pets/ant/0[01].png -o out.npy
  assert_same before out.npy
}

# write_table LOSS HEADER ANT BEE CAT KEY=VALUE...: writes net.ini, and labels.csv with these cells for each pet.
write_table() {
  make_pets pets 0 2
  (echo "image,$2" && printf '%s\n' pets/*/* | sed "/ant/s/$/,$3/; /bee/s/$/,$4/; /cat/s/$/,$5/") >labels.csv
  write_learner train=labels.csv "${@:6}"
  sed -i "s/units=3/units=classes/; s/softmax_loss/$1/; /^\[accuracy/,\$d" net.ini
}

test_several_classes_share_a_cell() {
  write_table sigmoid_loss red,dark 0,1 1,1 1,0
  make_class pets/none 9 0 2
  printf '%s,0,0\n' pets/none/* >>labels.csv
  succeeds train --learning-rate 2 --steps 400
  succeeds predict pets/*/0.png -o out.csv
  assert_equal "$(head -1 out.csv)" file,class,probability,red,dark
  assert_json <(tail -n +2 out.csv | tr -d '"' | jq -R 'split(",")') '
    map(.[1] | split(";") | sort) == [["dark"], ["dark", "red"], ["red"], []] and
    all(.[2:] | map(tonumber) | .[0] - ([.[1], 1 - .[1]] | max) * ([.[2], 1 - .[2]] | max) | fabs < 1e-6)'
  fails_with 2 'would replace the input' predict pets -o labels.csv --force
  assert_contains out.csv '"red;dark"'
  succeeds predict pets/bee/0.png -o out.csv --set f1.type=f1 --set f1.threshold=0.9999999
  assert_contains out.csv pets/bee/0.png,,
  fails_with 2 "use \`sigmoid_loss" train --set cross_entropy.type=mse_loss
}

test_one_column_of_flags_keeps_its_name() {
  write_table sigmoid_loss red 0 0 1 label_kind=several
  succeeds train --learning-rate 2 --steps 400
  succeeds predict pets/{ant,cat}/0.png -o out.csv
  assert_equal "$(cut -d, -f2 out.csv | tr '\n' /)" class//red/
  assert_equal "$(head -1 out.csv)" file,class,probability,red
}

test_numbers_have_their_own_units_in_every_form() {
  write_table mse_loss mass,depth 1000.5,0.01 2000.5,0.02 3000.5,0.03
  succeeds train --learning-rate 0.01 --steps 400
  succeeds predict pets/cat/0.png --json
  assert_json stdout '.[0] | .targets == ["mass", "depth"] and (.values[0] - 3000 | fabs) < 30'
  local values
  values=$(jq -c '.values | [.[0] / 1000, .[1]]' stdout)
  for ending in csv npy; do succeeds predict pets/cat/0.png -o "out.$ending"; done
  assert_equal "$(head -1 out.csv)" file,mass,depth
  assert_all_near "$values" "$(csv_values out.csv 2 | jq -c '.[0] /= 1000')"
  assert_all_near "$values" "$(npy_values out.npy | jq -c '.[0] /= 1000')"
  succeeds predict pets/cat/0.png
  grep -qE '^pets/cat/0.png: mass (29|30)[0-9.]+, depth 0.0[23][0-9]*$' stdout || fail "$(cat stdout)"
  succeeds predict pets/cat/0.png --layer fc --json # as the net has it: standardised
  assert_near "$(jq '.values[0]' stdout)" 1.22 0.05
}

test_names_stay_text() {
  local name number=0
  for name in '=1+1' class file 'file (2)' $'x,"y\e[2J'; do make_class "set/$name" $((number++)) 0 2; done
  write_learner train=set
  succeeds train --set fc.units=5
  cp 'set/=1+1/0.png' $'@a\n\xe9.png'
  succeeds predict $'@a\n\xe9.png' -o out.csv
  assert_equal "$(head -1 out.csv)" $'file,class,probability,\'=1+1,class (1),file (2),file (2) (3),"x,""y\e[2J"'
  assert_contains out.csv $'"\'@a\n\\xE9.png",\'=1+1,0.'
  succeeds predict $'@a\n\xe9.png' --json
  assert_json stdout '.[0] | .file == "@a\n\\xE9.png" and .classes[0] == "=1+1"'
  succeeds predict $'@a\n\xe9.png'
  assert_contains stdout '@a\x0a' 'x,"y\x1b[2J ('
  assert_equal "$(wc -l <stdout)" 1
}

test_a_layer_gives_its_values_even_if_it_is_fused() {
  make_pets pets 0 2
  write_learner train=pets
  sed -i 's/^\[fc\]/[conv]\ntype=conv\nfilters=3\nkernel=3\nbatch_norm=true\nactivation=relu\n&/' net.ini
  succeeds train
  local name
  for name in data conv conv.conv conv.bn conv.relu fc; do
    predict pets --layer "$name" --json | jq -sc 'map(.values[])' >"$name.json"
  done
  assert_same conv.json conv.relu.json
  assert_all_near "$(jq -c 'map([., 0] | max)' conv.bn.json)" "$(cat conv.json)"
  assert_json conv.bn.json '.[0] | length == 6 * 12 and min < 0'
  # Flat pictures give four equal values in each channel, and the norm changes them.
  assert_json conv.conv.json ".[0] | .[0] == .[3] and .[3] != .[4] and .[0] != $(jq '.[0]' conv.bn.json)"
  assert_near "$(jq '.[0]' data.json)" -0.44 1e-6
  succeeds predict pets -o classes.csv
  assert_all_near "$(csv_values classes.csv 4)" \
    "$(jq -c '[range(0; 18; 3) as $i | .[$i:$i + 3] | map(exp) | .[] / add]' fc.json)"
  succeeds predict pets --layer conv -o out.npy
  assert_contains out.npy '(6, 12)'
  assert_all_near "$(npy_values out.npy)" "$(cat conv.json)"
  succeeds predict pets --layer fc -o out.csv
  assert_equal "$(head -1 out.csv)" file,value_0,value_1,value_2
  assert_all_near "$(csv_values out.csv 2)" "$(cat fc.json)"
  fails_with 2 'did you mean `conv.relu`' predict pets --layer conv.rleu
  fails_with 2 'is a loss' predict pets --layer cross_entropy

  sed '/^\[cross_entropy\]/,$d' net.ini >lossless.ini
  succeeds predict -c lossless.ini pets -o lossless.csv
  assert_same out.csv lossless.csv
}

test_refusals_come_before_the_work_and_lose_nothing() {
  learn_pets
  refused() {
    fails_with 2 "$1" predict "${@:2}"
    assert_lacks stderr device:
  }
  refused 'end the name with .csv, .jsonl or .npy' pets -o out.xlsx
  refused '--json asks for another format' pets --json -o out.csv
  refused 'cannot write: No such file' pets -o missing/out.csv
  echo mine | tee mine.csv >theirs.files.csv
  refused 'this command did not write it' pets -o mine.csv
  refused 'theirs.files.csv: exists' pets -o theirs.npy
  refused 'would replace the input' pets mine.csv -o mine.csv --force
  ln -s pets/bee/1.png image.csv
  refused 'would replace the input pets/bee/1.png' pets -o image.csv --force
  ln -s run/last.safetensors weights.csv
  refused 'would replace the input' pets -o weights.csv --force
  cp run/last.safetensors copy.npy
  refused 'is a checkpoint' pets -o copy.npy --force
  OMPI_COMM_WORLD_SIZE=2 refused 'would all write' pets -o out.csv
  assert_equal "$(cat mine.csv theirs.files.csv | xargs)" 'mine mine'
  succeeds predict pets -o mine.csv --force
  succeeds predict pets/ant -o mine.csv
  echo edit >>mine.csv
  refused 'was edited' pets -o mine.csv
}

# many_files FOLDER COUNT: links to a hundred images.
many_files() {
  [ -d hundred ] || make_images 100 4x4 0,0,0 hundred/a-photograph-with-a-rather-long-name- png
  mkdir "$1"
  for ((i = 0; i < $2 / 100; i++)); do ln -s ../hundred "$1/$i"; done
}

test_a_full_disk_or_a_signal_leaves_the_old_file() {
  learn_pets
  many_files many 20000
  mkdir out
  for ending in csv npy; do succeeds predict pets -o "out/a.$ending"; done
  cp -r out before
  for ending in csv npy; do
    (ulimit -f 8 && fails_with 1 'cannot write: File too large' predict many/{1,2,3} -o "out/a.$ending")
  done
  # The warnings about these files block on a full pipe, so the signal comes before the end.
  for ((i = 0; i < 9; i++)); do ln -s nowhere "hundred/$i.png"; done
  mkfifo messages
  "$CTRAIN" predict -w run/last.safetensors --device cpu many -o out/a.npy 2>messages &
  exec 3<messages
  await compgen -G 'out/.a.npy.*.tmp'
  await grep -qE '^SigCgt:.*[4-7c-f]...$' "/proc/$!/status" # it catches SIGTERM
  kill -TERM $!
  cat <&3 >told
  exits_with 143 wait $!
  assert_contains told 'stopped by SIGTERM, so out/a.npy was not written'
  diff -r -x '*.ctrain' before out
}

test_ten_times_the_files_take_no_more_memory() {
  if is_sanitized; then skip 'the sanitizers hold on to freed memory'; fi
  learn_pets
  for count in 4000 40000; do
    many_files "$count" "$count"
    succeeds "$TOOLS/peak_memory" "$count.kib" "$CTRAIN" predict -w run/last.safetensors --device cpu --threads 1 -b 64 \
      "$count" -o out.csv
    assert_equal "$(wc -l <out.csv)" $((count + 1))
    tail -n +2 out.csv | cut -d, -f1 | LC_ALL=C sort -cu
  done
  assert_near "$(cat 40000.kib)" "$(cat 4000.kib)" 1024 # the further names alone would take 1700
}
