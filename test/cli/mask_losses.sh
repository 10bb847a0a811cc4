# shellcheck shell=bash
# How a net comes to be a segmenter, and the mistakes that its losses and metrics are checked for.
# shellcheck disable=SC2016 # backticks in messages, and variables of jq
# shellcheck source=test/support/data.sh
source "$ROOT/test/support/data.sh"
# shellcheck source=test/support/ranks.sh
source "$ROOT/test/support/ranks.sh"

# write_segmenter 'DATA KEYS' FILTERS HEADS...: net.ini. Keys and heads are words, each a line.
write_segmenter() {
  local keys
  read -ra keys <<<"$1"
  printf '%s\n' '[train]' batch_size=4 steps=3 learning_rate=0.1 '[data]' mean=128 scale=0.01 "${keys[@]}" \
    '[hidden]' type=conv filters=4 kernel=3 pad=same activation=relu '[scores]' type=conv kernel=1 "filters=$2" \
    "${@:3}" >net.ini
}

FOLDERS='format=folder train=set/images train_labels=set/masks test_share=0.25'
IDX='format=idx train=images train_labels=labels test=images test_labels=labels keep_overlap=true'
SOFTMAX=('[cost]' type=softmax_loss)

make_set() { "$TOOLS/make_masks" set 8 12x16 "$@"; }

# idx_pair DIGITS: 4 images of 4x4, and labels whose 64 pixels repeat the digits.
idx_pair() {
  make_idx made 4 1x4x4 2
  mv made-images images
  {
    printf '\0\0\10\3\0\0\0\4\0\0\0\4\0\0\0\4'
    for _ in {1..64}; do printf %s "$1"; done | head -c 64 | tr 0-9 '\0-\11'
  } >labels
}

last_loss() { jq -s 'map(select(.phase == "test"))[-1].loss' "$1/metrics.jsonl"; }

check() { on_cpu check -c net.ini "$@"; }

test_idx_integers_are_masks_where_floats_cannot_serve() {
  idx_pair 0012
  write_segmenter "$IDX" classes "${SOFTMAX[@]}"
  succeeds train
  assert_contains run/config.ini 'label_kind = mask'
  assert_contains run/config.ini 'filters = 3'
  mv run whole
  succeeds train --stop-at 1
  succeeds on_cpu train -c net.ini -o run --resume --deterministic
  assert_same run/config.ini whole/config.ini
  assert_same <(tensor_bytes run/last.safetensors) <(tensor_bytes whole/last.safetensors)
  succeeds on_cpu time -c net.ini --set data.shape=1x4x4 --seconds 0.01

  write_segmenter "$IDX" 3 "${SOFTMAX[@]}" 'class_weights=1,2,3'
  succeeds check
  succeeds check --no-data --set data.shape=1x4x4
  fails_with 2 'add a layer with `type = upsample` and `size = data`' check --set scores.stride=2

  idx_pair 001
  write_segmenter "$IDX" 1 '[cost]' type=sigmoid_loss
  succeeds train
  assert_lacks run/config.ini label_kind
  mv run floats
  succeeds train --set data.label_kind=mask
  assert_near "$(last_loss run)" "$(last_loss floats)" 1e-5
  fails_with 2 'set `label_kind = mask` in [data]' check --set right.type=accuracy
  succeeds check --set right.type=accuracy --set iou.type=iou
  succeeds check --set right.type=accuracy --set dice.type=dice_loss
}

test_a_segmenter_is_known_without_data() {
  write_segmenter 'format=folder shape=1x8x8' 2 '[dice]' type=dice_loss
  succeeds check --no-data
  succeeds on_cpu time -c net.ini --seconds 0.01
  succeeds on_cpu time -c net.ini --seconds 0.01 --phase test
  write_segmenter 'format=folder shape=1x8x8' 2 "${SOFTMAX[@]}" 'class_weights=1, 3'
  fails_with 2 'the loss reads 128 scores' check --no-data
  succeeds check --no-data --set data.label_kind=mask
  succeeds check --no-data --set iou.type=iou
}

test_balanced_weights_count_pixels() {
  idx_pair 0001
  write_segmenter "$IDX" 2 "${SOFTMAX[@]}" class_weights=balanced
  succeeds train
  assert_contains stderr 'weights run from 0.667 to 2'
  mv run balanced
  succeeds train --set 'cost.class_weights=0.66666667, 2'
  assert_same <(tensor_bytes run/last.safetensors) <(tensor_bytes balanced/last.safetensors)
  succeeds on_cpu test -w balanced/last.safetensors --json
  assert_near "$(jq .loss stdout)" "$(last_loss run)" 1e-6

  write_segmenter "$IDX label_kind=mask" 1 '[cost]' type=sigmoid_loss class_weights=balanced
  succeeds check
  assert_contains stderr 'weights run from 3 to 3'
}

# The first two masks keep fewer pixels than the others.
test_ranks_divide_by_the_pixels_of_the_whole_batch() {
  need_ranks
  idx_pair "$(printf %s 9999999999990129 9999999901209999 0120120120120120 2222111100002222)"
  write_segmenter "$IDX shuffle=false" 3 "${SOFTMAX[@]}" ignore_label=9 class_weights=1,2,5 '[dice]' type=dice_loss
  succeeds train
  succeeds on_ranks 2 -c net.ini -o shared --device cpu --threads 1
  assert_near "$(last_loss shared)" "$(last_loss run)" 2e-6
}

test_a_segmenter_in_blocks_is_tuned_to_other_classes_and_compared() {
  make_set classes=3 border=true
  write_segmenter "$FOLDERS" classes "${SOFTMAX[@]}" ignore_label=255 '[dice]' type=dice_loss '[iou]' type=iou
  sed -i 's/^activation=relu/&\nrepeat=2/' net.ini
  succeeds train
  assert_lacks stderr warning
  mv run first
  succeeds on_cpu test -c net.ini -w first/last.safetensors --set iou.class=1
  rm -r set
  make_set classes=4
  succeeds train -w first/last.safetensors
  assert_contains stderr 'scores.weight is [4, 4, 1, 1] in the net but [3, 4, 1, 1] in the file'
  succeeds "$CTRAIN" compare first run
  assert_contains stdout iou
}

test_mistakes_around_the_scores_are_named() {
  make_set classes=3
  write_segmenter "$FOLDERS" 3 '[p]' type=softmax '[dice]' type=dice_loss
  fails_with 2 'has its own softmax and needs free scores, but reads the `softmax` of [p]' check
  write_segmenter "$FOLDERS" 3 stride=2 activation=relu '[up]' type=upsample size=data mode=bilinear "${SOFTMAX[@]}"
  fails_with 2 'remove `activation` from [scores], or add a `conv` with `filters = classes`' check
  succeeds check --set scores.activation=none

  write_segmenter "$FOLDERS" 5 "${SOFTMAX[@]}" '[right]' type=accuracy
  succeeds check
  assert_contains stderr 'reads 5 channels for 3 classes'
  fails_with 2 'with `top_k = 3` and 3 classes every answer is right' check --set scores.filters=3 --set right.top_k=3
  printf '%s\n' sky road car >names.txt
  fails_with 2 'reads 2 channels, but the masks have 3 classes (`sky` to `car`)' \
    check --set scores.filters=2 --set data.classes=names.txt --set cost.ignore_label=255
  fails_with 2 'reads 1 channel, which tells two classes apart, but the masks have 3' \
    check --set scores.filters=1 --set data.classes=names.txt --set cost.type=sigmoid_loss
  succeeds check --set scores.filters=2 --set data.classes=names.txt --set cost.ignore_label=2
}

test_masks_with_nothing_to_tell_apart_are_refused() {
  write_segmenter "$IDX" 2 "${SOFTMAX[@]}" '[right]' type=accuracy
  idx_pair 0
  fails_with 2 'every pixel of the training masks is class 0' check
  fails_with 2 'ignores every pixel of the training masks' check --set cost.ignore_label=0
  idx_pair 01
  fails_with 2 'without the ignored 0 the training masks hold only class 1' check --set cost.ignore_label=0
}

test_a_class_number_for_a_whole_map_keeps_its_meaning() {
  make_idx made 32 1x4x4 32
  write_segmenter 'format=idx train=made-images train_labels=made-labels' 2 "${SOFTMAX[@]}" '[iou]' type=iou
  succeeds train
  assert_lacks run/config.ini label_kind
  make_set
  succeeds on_cpu predict -w run/last.safetensors --set data.resize=4x4 set/images/0.png --json
  assert_json stdout '.[0].labels | max > 1'
}

test_a_classifier_has_an_iou_but_no_dice_loss() {
  tiny_config >net.ini
  succeeds train --set iou.type=iou --set iou.class=1 --steps 2
  succeeds on_cpu test -w run/last.safetensors --json
  assert_json stdout '.[0] | .classes[1].f1 as $f | $f > 0 and (.iou - $f / (2 - $f) | fabs) < 1e-6'
  fails_with 2 '`dice_loss` needs a class for each pixel, but the labels are no masks' check --set dice.type=dice_loss
}
