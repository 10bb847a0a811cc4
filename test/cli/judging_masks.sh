# shellcheck shell=bash disable=SC2016
# A segmenter's figures, its list of images and its report.
# shellcheck source=test/support/runs.sh
. "$ROOT/test/support/runs.sh"
# shellcheck source=test/support/ranks.sh
. "$ROOT/test/support/ranks.sh"

bytes() { printf %b "$(printf '\\0%o' "$@")"; }

# weights TENSORS_JSON HEX_BYTES: writes weights.safetensors.
weights() { { bytes ${#1} 0 0 0 0 0 0 0 && printf '%s%b' "$1" "${2// /\\x}"; } >weights.safetensors; }

# Ten images of 5x6 as IDX files, and ./pixels with [image, label, value] for each pixel. Values are 0, 1 or 2, and labels
# are below $1 or 255. Image 4 is all 255, and image 7 has no class 2.
known_set() {
  jq -nc --argjson classes "$1" 'range(10) as $image | range(30) as $i | (($image * 30 + $i) | . * . * 7 % 101) as $lot
    | (($i / ($image + 2) | floor) % (if $image == 7 then 2 else 3 end)) as $value
    | [$image, if $image == 4 or $lot % 9 == 0 then 255 elif $lot < 9 * $image and $image != 7 then $lot % $classes
               else [$value, $classes - 1] | min end, $value]' >pixels
  local column numbers
  for column in 1:labels 2:images; do
    mapfile -t numbers < <(jq ".[${column%:*}]" pixels)
    bytes 0 0 8 3 0 0 0 10 0 0 0 5 0 0 0 6 "${numbers[@]}" >"${column#*:}"
  done
  printf '%s\n' '[data]' format=idx shape=1x5x6 test=images test_labels=labels '[scores]' type=conv kernel=1 >net.ini
}

# add_head NAME TYPE [KEY...]
add_head() { printf '%s\n' "[$1]" "type=$2" ignore_label=255 "${@:3}" >>net.ini; }

# Its scores are 0, v - 0.5 and 2v - 2, so it predicts a pixel's value v.
known_net() {
  known_set 3
  echo filters=3 >>net.ini
  add_head cross_entropy softmax_loss && add_head accuracy accuracy && add_head iou iou && add_head f1 f1
  weights '{"scores.weight":{"dtype":"F32","shape":[3,1,1,1],"data_offsets":[0,12]},
    "scores.bias":{"dtype":"F32","shape":[3],"data_offsets":[12,24]}}' \
    ' 00 00 00 00 00 00 80 3f 00 00 00 40 00 00 00 00 00 00 00 bf 00 00 00 c0'
}

# For jq: $pixels are those that count, and `figures` counts such an array.
COUNTING='def near($other): . - $other | fabs < 1e-6; def mean: add / length;
  def figures: . as $all | [.[][1, 2]] | unique | map(. as $class | [$all[] | [.[1, 2] == $class]]
    | [(map(select(.[0])), map(select(.[1])), map(select(all)), map(select(any))) | length] as [$count, $chosen, $both, $either]
    | {$count, precision: ($both / ([$chosen, 1] | max)), recall: ($both / ([$count, 1] | max)),
       f1: (2 * $both / ($count + $chosen)), iou: ($both / $either)});
  def wrong_share: map(if .[1] == .[2] then 0 else 1 end) | mean;
  (.[0] as $line | .[1:] | map(select(.[1] != 255)) as $pixels |'

# assert_counted EXPRESSION: it also sees the test's $line.
assert_counted() { cat stdout pixels >both && assert_json both "$COUNTING $1)"; }

# assert_like_a_plain_count COMMAND...: the command is a `ctrain test`.
assert_like_a_plain_count() {
  succeeds "$@" -c net.ini -w weights.safetensors --device cpu --threads 1 --deterministic --json --errors wrong.csv --force
  assert_counted '$pixels | figures | length == 3 and ([$line.classes, .] | transpose
    | all(.[0] as $row | .[1] | to_entries | all(.key as $key | .value | near($row[$key]))))'
  assert_counted '$pixels | figures | (map(.iou) | mean | near($line.iou)) and (map(.f1) | mean | near($line.f1))
    and $line.iou < 0.9 and (1 - ($pixels | wrong_share) | near($line.accuracy)) and $line.samples == 10'
  assert_equal "$(head -n 1 wrong.csv)" file,iou,wrong_share
  assert_counted '$pixels | group_by(.[0]) | map([.[0][0], (figures | map(.iou) | mean), wrong_share])
    | sort_by(.[1], -.[2]) | length == 9
      and ([flatten, ['"$(tail -n +2 wrong.csv | paste -sd ,)"']] | transpose | all(.[1] as $listed | .[0] | near($listed)))'
}

test_every_figure_equals_a_plain_count() {
  known_net
  assert_like_a_plain_count "$CTRAIN" test
  succeeds "$CTRAIN" test -c net.ini -w weights.safetensors --deterministic
  assert_contains stderr '   iou      f1  precision  recall        pixels  class'
  assert_equal "$(awk '$NF ~ /^[0-2]$/ && NF == 6 { print $1, $5 }' stderr)" \
    "$(jq -r 'objects | .classes | sort_by(.iou)[] | "\(.iou) \(.count)"' both | awk '{ printf "%.4f %d\n", $1, $2 }')"
}

# The score is v - 0.5, whose probabilities are 0.38, 0.62 and 0.82.
test_a_single_score_is_cut_at_each_metrics_threshold() {
  known_set 2
  echo filters=1 >>net.ini
  add_head cross_entropy sigmoid_loss && add_head strict iou threshold=0.7 && add_head plain iou
  weights '{"scores.weight":{"dtype":"F32","shape":[1,1,1,1],"data_offsets":[0,4]},
    "scores.bias":{"dtype":"F32","shape":[1],"data_offsets":[4,8]}}' ' 00 00 80 3f 00 00 00 bf'
  succeeds "$CTRAIN" test -c net.ini -w weights.safetensors --deterministic --json
  assert_counted 'def iou_from($value): $pixels | map(.[2] |= if . >= $value then 1 else 0 end) | figures | map(.iou) | mean;
    (iou_from(1) | near($line.plain)) and (iou_from(2) | near($line.strict) and near($line.classes | map(.iou) | mean))'
}

# disc_net MAKE_MASKS_ARGUMENT...: a net for crops of 16x16, which is tested on what it trains on.
disc_net() {
  "$TOOLS/make_masks" set "$@"
  printf '%s\n' '[train]' batch_size=8 steps=12 test_every=4 learning_rate=0.1 '[data]' format=folder crop=16 mean=100 \
    scale=0.02 {train,test}=set/images {train,test}_labels=set/masks '[scores]' type=conv kernel=1 filters=classes >net.ini
  add_head cross_entropy softmax_loss && add_head accuracy accuracy && add_head iou iou
}

# The part of a run's page that shows its test.
shown_test() { sed -nE '/<h2>(A training batch|Layers)/q; /<h2>The test of/,$p' "$1/report.html"; }

test_the_report_shows_the_best_iou_after_a_resume() {
  disc_net 12 20x24 classes=3 mixed=true border=true
  printf '%s\n' ground '<b>cell' 'löwenzahn' >names.txt
  succeeds train whole --set data.classes=names.txt --json
  assert_json stdout ".[0] | .monitor == \"iou\" and .best.figure == $(jq -s 'map(.iou) | max' whole/metrics.jsonl)"
  assert_contains stderr ', iou 0.'
  assert_contains whole/events.out.* test/iou
  shown_test whole >view
  assert_contains view '<th>IoU</th>' '</i>&#60;b&#62;cell</span>' '</i>löwenzahn</span>' '</i>ignored</span>' 'in 12 images'
  assert_lacks whole/report.html '<b>cell' nan% inf%
  assert_equal "$(grep -c '>Image<.*>Truth<.*>Prediction<' view) $(grep -c '>Image<.*>Truth<' whole/report.html)" '8 16'
  assert_equal "$(grep -oP 'images/\d+.png' view | sort -u | wc -l)" 8

  succeeds "$CTRAIN" test -w whole/best.safetensors --deterministic --errors wrong.csv
  assert_equal "$(sed -n '/Worst images/,$p' view | grep -oP 'images/\d+.png')" "$(grep -m 4 -oP 'images/\d+.png' wrong.csv)"

  succeeds train parts --set data.classes=names.txt --stop-at 6
  succeeds train parts --set data.classes=names.txt --resume
  assert_same view <(shown_test parts)
  rm parts/report.html
  succeeds train parts --set data.classes=names.txt --resume
  assert_same view <(shown_test parts)
}

test_many_classes_keep_the_page_small() {
  disc_net 12 170x200 classes=250 colour=true
  succeeds train run --steps 1 --set scores.filters=250
  assert_contains run/report.html 'The 32 worst of 250, by IoU' 'Commonest confusions' ' more</span>'
  assert_equal "$(grep -F 'class="legend"' run/report.html | grep -m 1 ' more<' | grep -o '<i style' | wc -l)" 32
  (($(wc -c <run/report.html) < 400000)) || fail 'the page is too large'
}

# Each of the 8 images has the area of 4 crops, so tests come every 3 x 4 epochs.
test_large_images_are_tested_less_often() {
  disc_net 8 32x32
  succeeds train run --steps 26 --set train.test_every=
  assert_json run/metrics.jsonl 'map(select(.phase == "test") | .step) == [12, 24, 26]'
}

# With two images, one rank has none.
test_ranks_give_the_same_figures_and_pictures() {
  need_ranks
  known_net
  assert_like_a_plain_count on_ranks 3 test
  disc_net 14 20x24 classes=3 mixed=true
  local flags=(-c net.ini --device cpu --threads 1 --deterministic --steps 0) limit
  for limit in 14 2; do
    succeeds "$CTRAIN" "${flags[@]}" --set data.test_limit=$limit -o one-$limit
    succeeds on_ranks 3 "${flags[@]}" --set data.test_limit=$limit -o three-$limit
    assert_contains three-$limit/report.html "in $limit images" Prediction
    assert_same <(shown_test one-$limit) <(shown_test three-$limit)
  done
}
