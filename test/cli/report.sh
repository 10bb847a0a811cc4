# shellcheck shell=bash disable=SC2016
# report.html and the TensorBoard events of a run.

# The points of a chart's curve: count_points TITLE SERIES
count_points() { grep -F "<b>$1</b>" run/report.html | grep -oP "<title>$2<.*?</g>" | grep -o '<circle' | wc -l; }

test_the_report_holds_a_resumed_runs_whole_history() {
  tiny_config >net.ini
  local train=("$CTRAIN" -c net.ini -o run --resume --deterministic --set train.test_every=10 --set train.average=ema)
  succeeds "${train[@]}" --stop-at 20
  assert_contains run/report.html 'outcome stopped">stopped by --stop-at'
  succeeds "${train[@]}"
  assert_contains run/report.html 'outcome finished' ">conv1</td>" "Confusion matrix" "</html>"
  assert_lacks run/report.html refresh nan% inf%
  for title in loss accuracy "learning rate" "samples a second" memory; do
    assert_equal "$(count_points "$title" train)" 4
  done
  assert_equal "$(count_points accuracy test) $(count_points accuracy averaged)" "4 4"
  grep -oP 'background:#[^>]*>\K\d+' run/report.html >cells
  assert_json cells 'add == 30'
  local events=(run/events.out.tfevents.*)
  assert_equal ${#events[@]} 2
  assert_contains "${events[1]}" brain.Event:2 train/loss test/accuracy averaged/accuracy
}

test_names_stay_text_and_the_page_asks_for_nothing() {
  local folder='<img src=x>&run'
  tiny_config | sed 's/^\[accuracy\]/[<i>right]/' >net.ini
  printf '%s\n' '<script>alert(1)</script>' 'R&D "quoted"' 'löwenzahn' >'<b>classes'
  succeeds "$CTRAIN" -c net.ini -o "$folder" --deterministic --set 'data.classes=<b>classes'
  cp "$folder/report.html" page
  assert_contains page '&#60;script&#62;' 'R&#38;D &#34;quoted&#34;' löwenzahn '&#60;img' '&#60;i&#62;right' \
    '&#60;b&#62;classes' "default-src 'none'"
  assert_lacks page '<script' '<img src' '<i>' '<b>classes' '<link' 'href=' 'url(' '@import' '://'
}

# The rows of the table under this heading, as JSON arrays of their cells.
table_rows() {
  sed -n "/<h3>$1</,/<\/table>/p" "${2:-run}/report.html" | grep '^<tr><td' |
    jq -Rc '[scan("<td[^>]*>(?:<div>)?([^<]*)")[0] | rtrimstr("%") | tonumber? // .]'
}

# Each picture under this heading, with its captions.
pictures() {
  sed -n "/>$1</,/<\/section>/p" "${2:-run}/report.html" | grep '^<figure>' |
    jq -Rc '{file: (capture("base64,(?<text>[^\"]*)").text // null), captions: [scan("<span[^>]*>([^<]*)")[0]]}'
}

# A net for folders of pictures, whose test set has the labels of two classes swapped.
scenes_config() {
  "$TOOLS/make_scenes" train 24 3x12x12 0 1 png
  "$TOOLS/make_scenes" test 9 3x12x12 0 2 png
  mv test/class-0 swapped && mv test/class-1 test/class-0 && mv swapped test/class-1
  mkdir idx
  (cd idx && tiny_config) | sed '/^format/s/idx/folder/; /^shape\|_labels/d; s/-images$//'
}

test_the_class_figures_are_those_of_the_best_checkpoint_after_any_resume() {
  tiny_config | sed 's/^log_every.*/test_every = 2\nmonitor = loss/; s/^learning_rate.*/learning_rate = 0.005/' >net.ini
  # Labels that are one off make the test loss rise as the net learns, so an early test stays the best.
  { head -c 8 test-labels && tail -c +10 test-labels | head -c 20 && tail -c 10 test-labels; } >shifted
  local train=("$CTRAIN" -c net.ini --resume --deterministic --threads 1 --set data.test_labels=shifted)
  succeeds "${train[@]}" -o whole --json
  local best
  best=$(jq .best.step stdout)
  ((best < 30)) || fail "the best test is at step $best"
  succeeds "${train[@]}" -o run --stop-at 31
  succeeds "${train[@]}" -o run
  assert_contains run/report.html "The test of best.safetensors, step $best<" "The first records of step 32 "
  succeeds "$CTRAIN" test -w run/best.safetensors --json --errors errors.csv
  table_rows Classes >rows
  jq -c '.classes[] | [.name, .count, (.precision, .recall, .f1 | . * 100)]' stdout >>rows
  assert_json rows 'length == 6 and ([.[:3], .[3:]] | map(flatten | map(tonumber)) | transpose | all(.[0] - .[1] | fabs <= 0.051))'
  pictures 'Surest mistakes' >shown
  assert_equal "$(jq -r '.captions[3]' shown)" "$(sed -n '2,13s/^\([0-9]*\),.*/record \1/p' errors.csv)"
  assert_equal "$(<shown)" "$(pictures 'Surest mistakes' whole)"

  # As after a kill between the last checkpoint and the last page.
  sed -i 's/outcome finished/outcome running/; /Surest/,$d' run/report.html
  succeeds "${train[@]}" -o run
  assert_contains run/report.html 'outcome finished' 'A training batch'
  assert_equal "$(<shown)" "$(pictures 'Surest mistakes')"

  echo '{"tests": [{"step": "x", "classes": [3]}], "batch": 7' >run/.report-notes
  succeeds "${train[@]}" -o run --steps 44
  assert_contains run/report.html "The test of step 44<" "not the test of best"
}

test_the_pictures_are_the_records_with_their_labels() {
  scenes_config >net.ini
  local order file
  for file in {train,test}/*/*; do base64 -w0 "$file" && echo " $file"; done |
    jq -Rn '[inputs | split(" ") | {key: .[0], value: (.[1] | split("/"))}] | from_entries' >paths
  for order in rgb bgr; do
    succeeds "$CTRAIN" -c net.ini -o $order --deterministic --set data.channel_order=$order --set train.test_every=0
    { cat paths && pictures 'A training batch' $order; } >shown
    assert_json shown '.[0] as $paths | .[1:] | length == 8 and all($paths[.file][:2] == ["train", .captions[0]])'
    { cat paths && pictures 'Surest mistakes' $order; } >mistakes
    assert_json mistakes '.[0] as $paths | .[1:] | length == 6 and all($paths[.file] as [$set, $class, $name] |
      $set == "test" and .captions[0] == "Label: \($class)" and .captions[3] == "\($class)/\($name)" and
      (.captions[1] | test("^Taken for: class-[01]$") and (contains($class) | not))) and
      (map(.captions[2] | scan("[0-9.]+") | -tonumber) | . == sort and .[-1] < -33)'
  done
  succeeds "$CTRAIN" -c net.ini -o run --deterministic --set data.mixup=4 --steps 1
  { cat paths && pictures 'A training batch'; } >shown
  assert_json shown '.[0] as $paths | .[1:] | all($paths[.file] == null) and
    any(.captions[0] | test("^[0-9]+% class-. \\+ [0-9]+% class-.$"))'
}

test_many_classes_show_the_worst_and_their_commonest_confusions() {
  tiny_config | sed 's/^units = 3/units = 40/' >net.ini
  make_idx train 200 1x8x8 40 1
  make_idx test 200 1x8x8 40 2
  succeeds "$CTRAIN" -c net.ini -o run --deterministic --set train.test_every=0 --steps 60
  assert_contains run/report.html "The 32 worst of 40" "Commonest confusions"
  succeeds "$CTRAIN" test -w run/best.safetensors --json
  { jq -c '.classes | sort_by(.f1)[:32] | map(.name | tonumber)' stdout && table_rows Classes | jq -sc 'map(.[0])'; } >names
  assert_json names '.[0] == .[1] and .[0] != (.[0] | sort)'
  table_rows 'Commonest confusions' >rows
  assert_json rows 'all(.[0] != .[1] and .[3] == .[2] * 20) and (map(-.[2]) | . == sort)'
}

test_numbers_and_several_labels_are_shown_as_the_table_has_them() {
  scenes_config | sed '/^test = /d; /^\[cross_entropy/,$d; s/^train = .*/train = labels.csv\ntest_share = 0.3/' >base.ini
  local files=(train/*/*) i
  { echo file,mass,age && for i in "${!files[@]}"; do echo "${files[i]},$((1000 + 50 * i)).5,$((i % 3))"; done; } >labels.csv
  { sed 's/^units = 3/units = 2/' base.ini && printf '[mse]\ntype = mse_loss\n[mae]\ntype = mae\n'; } >net.ini
  succeeds "$CTRAIN" -c net.ini -o run --deterministic --steps 2 --json
  assert_contains run/report.html "labels&#39; units"
  { table_rows Targets && cat stdout; } >rows
  assert_json rows '[.[0][0], .[1][0]] == ["mass", "age"] and ((.[0][1] + .[1][1]) / 2 / .[2].test.mae - 1 | fabs) < 1e-3'
  pictures 'A training batch' >shown
  assert_json shown 'length == 8 and all(.captions[0] | capture("^mass (?<mass>.*), age (?<age>.)$") |
    ((.mass | tonumber) - 1000.5) / 50 % 3 == (.age | tonumber) and (.mass | endswith("0.5")))'
  pictures 'Largest errors' | jq -r '"\(.file) \(.captions[0]) \(.captions[2])"' | grep ' mass: ' >shown
  read -r picture _ _ mass file <shown
  assert_contains labels.csv "train/$file,$mass,"
  assert_equal "$picture" "$(base64 -w0 "train/$file")"

  { echo file,red,round && for i in "${!files[@]}"; do echo "${files[i]},1,$((i % 2))"; done; } | sed '2,9s/,1,/,0,/' >labels.csv
  { sed 's/^units = 3/units = 2/' base.ini && printf '[entropy]\ntype = sigmoid_loss\n'; } >net.ini
  succeeds "$CTRAIN" -c net.ini -o several --deterministic --steps 2 -b 16
  pictures 'A training batch' several >shown
  assert_json shown 'map(.captions[0]) | unique == ["(no class)", "red", "red + round", "round"]'
  pictures 'Surest mistakes' several >shown
  assert_json shown 'all(.captions | (.[1] | startswith("Missed")) as $missed | (.[1] | sub(".*: "; "")) as $class |
    (.[0] | contains($class)) == $missed and (.[2] | scan("[0-9.]+") | tonumber >= 50))'
}

# Every part of the page is at its largest: noise for pictures, 64 heads, 32 classes, and names that must be escaped.
test_no_run_makes_the_page_reach_a_mebibyte() {
  local name i
  name=$(printf '&%.0s' {1..150})
  {
    tiny_config | sed '/^shape/d; s/^kernel = 3/kernel = 1\nstride = 40/; /^\[pool1/,$d'
    for i in {1..320}; do printf '[%s]\ntype = relu\n' "$name$i"; done
    printf '[fc]\ntype = dense\nunits = 32\n[entropy]\ntype = softmax_loss\n'
    for i in {1..63}; do printf '[%s]\ntype = accuracy\n' "$i$name"; done
  } >net.ini
  for i in {1..32}; do echo "$i$name$name"; done >classes
  make_idx train 32 3x120x120 32 1
  make_idx test 32 3x120x120 32 2
  succeeds "$CTRAIN" -c net.ini -o run --deterministic --threads 1 -q -b 16 --steps 60 --set data.classes=classes \
    --set train.log_every=1 --set train.test_every=1 --set train.average=ema --learning-rate 1e-9
  assert_equal "$(grep -c '<img' run/report.html) $(grep -c '<svg' run/report.html)" '28 67'
  (($(wc -c <run/report.html) < 1048576)) || fail "the page has $(wc -c <run/report.html) bytes"
}

test_a_report_that_cannot_be_written_changes_nothing() {
  scenes_config >net.ini
  local train=("$CTRAIN" -c net.ini --deterministic --threads 1 --set data.mirror=true --set train.test_every=10)
  succeeds "${train[@]}" -o run
  mkdir -p blocked/.report-notes
  succeeds "${train[@]}" -o blocked
  assert_equal "$(grep -c 'the run goes on' stderr)" 1
  assert_same run/last.safetensors blocked/last.safetensors
  assert_contains blocked/report.html 'Surest mistakes'
}

test_the_page_stays_small_and_says_why_a_run_failed() {
  tiny_config >net.ini
  succeeds "$CTRAIN" -c net.ini -o run --deterministic --threads 1 --steps 3000 --set train.log_every=1 --quiet
  [ "$(wc -c <run/report.html)" -lt 150000 ] || fail "the page has $(wc -c <run/report.html) bytes"
  exits_with 3 "$CTRAIN" -c net.ini -o diverged --deterministic --learning-rate 1e30
  assert_contains diverged/report.html "outcome failed" finite
  assert_lacks diverged/report.html nan% inf% refresh
}
