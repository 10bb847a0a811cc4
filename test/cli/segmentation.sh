# shellcheck shell=bash
# A segmenter from its training to the masks that `predict` writes: whole images, tiles and resuming.
# shellcheck disable=SC2016 # backquotes are the messages' own
# shellcheck source=test/support/runs.sh
source "$ROOT/test/support/runs.sh"
# shellcheck source=test/support/segmenter.sh
source "$ROOT/test/support/segmenter.sh"

on_cpu() { "$CTRAIN" "$@" --device cpu --threads 1 --deterministic; }
predict() { on_cpu predict -w run/last.safetensors "$@"; }

# judge IMAGES MASKS FLAGS...: the figures of the run against these masks, in ./stdout.
judge() {
  succeeds on_cpu test -w run/last.safetensors --json --set "data.test=$1" --set "data.test_labels=$2" "${@:3}"
}

test_predicted_masks_are_those_that_a_test_judges() {
  write_segmenter
  succeeds on_cpu -c net.ini -o run
  assert_json run/metrics.jsonl 'map(select(.phase == "test"))[-1] | .iou > 0.7 and .accuracy > 0.9'
  mkdir -p test/images/more
  make_masks tiny 1 1x3
  mv tiny/images/0.png test/images/more/tiny.v2.jpeg
  succeeds predict test/images -o masks --json
  assert_json stdout 'length == 6 and all((.pixels | add) == .height * .width) and
    (.[-1] | .mask == "masks/more/tiny.v2.png" and .height == 1 and .width == 3)'
  judge test/images masks
  assert_json stdout '.[0] | .iou == 1 and .accuracy == 1 and .samples == 6'
  succeeds predict test/images/0.png
  assert_contains stdout 'test/images/0.png: 0 ('
}

test_a_resized_image_gets_a_mask_of_its_own_size() {
  write_segmenter resize=16
  succeeds on_cpu -c net.ini -o run
  succeeds predict test/images -o masks
  judge test/images masks
  assert_json stdout '.[0].iou == 1'
}

# limit_above_least MIB: so much above what the weights need.
limit_above_least() {
  predict test/images --memory-limit 1K 2>&1 | sed -n 's/.*the net needs \([0-9]*\) MiB.*/\1/p' |
    awk -v more="$1" '{print $1 + more "M"}'
}

# Weights that have learnt nothing make every pixel depend on all that the net sees, so that any seam shows.
assert_tiles_change_nothing() {
  succeeds on_cpu -c net.ini -o run --learning-rate 1e-9 --steps 1
  judge large/images large/masks
  mv stdout whole.json
  succeeds predict large/images -o whole
  assert_lacks stderr tiles
  succeeds predict large/images -o tiled --memory-limit "$(limit_above_least 4)"
  assert_contains stderr 'An image of 301x423 pixels goes through in'
  assert_same whole/0.png tiled/0.png
  judge large/images large/masks --memory-limit "$(limit_above_least 4)"
  assert_contains stderr tiles
  cat whole.json stdout >both
  assert_json both '.[0].iou == .[1].iou and .[0].accuracy == .[1].accuracy and
    (.[0].entropy / .[1].entropy - 1 | fabs < 1e-5) and (.[0].dice - .[1].dice | fabs < 1e-5)'
}

test_tiles_give_the_mask_of_the_whole_image() {
  write_segmenter
  make_masks large 1 301x423 classes=3
  assert_tiles_change_nothing
}

# `entropy` looks further than the masks do, and two thresholds make two masks of the scores that `dice` reads.
test_tiles_give_the_figures_of_auxiliary_heads() {
  write_segmenter
  make_masks train 12 24x24
  make_masks test 5 19x22
  make_masks large 1 301x423
  replace_layers <<END
$(section fine conv filters=8 kernel=1)
$(section far conv filters=2 kernel=5 stride=4 dilation=3 pad=same)
$(section coarse upsample factor=4)
$(section entropy softmax_loss weight=0.1 mean_over=samples)
$(section scores conv input=fine filters=1 kernel=1)
$(section dice dice_loss smoothing=10000)
$(section iou iou threshold=0.3)
$(section f1 f1 threshold=0.7)
END
  assert_tiles_change_nothing
}

test_blended_tiles_do_not_depend_on_earlier_images() {
  write_segmenter
  replace_layers <<END
$(section fine conv filters=8 kernel=3 pad=1)
$(section norm group_norm groups=8)
$(section scores conv filters=3 kernel=1)
$(section entropy softmax_loss)
END
  succeeds on_cpu -c net.ini -o run --learning-rate 1e-9 --steps 1
  make_masks large 2 281x303 mixed=true
  cp large/images/0.png large/images/2.png
  cp large/images/0.png large/images/3.png
  succeeds predict large/images -o masks --memory-limit "$(limit_above_least 3)"
  assert_contains stderr tiles
  assert_same masks/0.png masks/2.png
  assert_same masks/0.png masks/3.png
}

test_a_limit_need_not_hold_the_size_of_training() {
  write_segmenter
  succeeds on_cpu -c net.ini -o run --steps 1
  succeeds predict test/images --memory-limit "$(limit_above_least 2)" --set data.crop=2048 --set data.shape=1x2048x2048
}

test_a_probability_is_cut_at_a_half_also_after_resizing() {
  write_segmenter
  make_masks train 12 24x24
  make_masks test 5 19x22
  replace_layers <<END
$(section scores conv filters=1 kernel=1)
$(section entropy sigmoid_loss)
$(section chance sigmoid input=scores)
$(section half avg_pool kernel=2)
$(section coarse upsample factor=2 mode=bilinear)
$(section accuracy accuracy)
$(section iou iou)
END
  succeeds on_cpu -c net.ini -o run --learning-rate 0.3
  assert_json run/metrics.jsonl 'map(select(.phase == "test"))[-1] | .iou > 0.6'
}

# Tests work in the training's arena.
test_tests_change_no_bit_of_the_training() {
  write_segmenter
  sed -i 's/^\[quarter\]/&\ninit = gaussian/' net.ini
  local flags=(-c net.ini --steps 6 --set train.average=ema --set train.average_refresh=2 --set train.freeze=quarter)
  succeeds on_cpu "${flags[@]}" -o run --set train.test_every=1
  succeeds on_cpu "${flags[@]}" -o straight
  assert_same <(tensor_bytes straight/last.safetensors) <(tensor_bytes run/last.safetensors)
}

test_a_net_of_one_size_slides_over_other_images() {
  write_segmenter
  sed -i 's/^factor = 2/size = 16x16/' net.ini
  succeeds on_cpu -c net.ini -o run
  assert_contains stderr 'tiles of 16x16'
  assert_json run/metrics.jsonl 'map(select(.phase == "test"))[-1] | .iou > 0.7'
}

test_a_killed_run_resumes_to_the_same_bits() {
  write_segmenter rotate=20 cutmix=1 erase=0.3 pad=2
  local flags=(-c net.ini --set train.schedule=constant --set train.checkpoint_every=10 --set train.test_every=7)
  "$CTRAIN" "${flags[@]}" -o run --steps 1000000 --device cpu --threads 1 --deterministic 2>stderr &
  local pid=$! ended=0 steps
  await test -e run/last.safetensors
  kill -KILL $pid
  wait $pid || ended=$?
  assert_equal $ended 137
  steps=$(($(saved_steps run | awk '{ print $NF }') + 20))
  succeeds on_cpu "${flags[@]}" -o run --steps $steps --resume
  succeeds on_cpu "${flags[@]}" -o straight --steps $steps
  assert_same <(tensor_bytes straight/last.safetensors) <(tensor_bytes run/last.safetensors)
}

test_masks_replace_nothing_of_the_user() {
  write_segmenter
  succeeds on_cpu -c net.ini -o run --steps 1
  cp -r test before
  fails_with 2 'would replace one of the images' predict test/images -o test/images --force
  fails_with 2 'would replace a file of `test_labels`' predict test/images -o test/masks --force
  fails_with 2 'this command did not write it' predict test/images -o before/masks
  diff -r test before
  fails_with 2 'a segmenter writes a folder of masks' predict test/images -o found.csv
  fails_with 2 'must be a folder' predict test/images/0.png -o mask.png
  fails_with 2 'and of an earlier image' predict test/images train/images -o masks
  [ ! -e masks ] || fail 'a folder was made'
  fails_with 2 'among the images of `test`' predict before/images -o test/images/found
  mkdir -p test/masks/day new/day
  cp test/masks/0.png test/masks/day
  cp test/images/0.png new/day
  fails_with 2 'would replace a file of `test_labels`' predict new -o test/masks --force
  echo junk >before/images/bad.png
  local turn
  for turn in 1 2; do # the second does not take the first one's masks for images
    fails_with 2 '1 of 6 files could not be read' predict before/images -o before/images/found
    assert_equal "$turn $(find before/images/found -name '*.png' | wc -l)" "$turn 5"
  done
}

# The limit leaves no room to keep them.
test_decoded_images_that_are_kept_change_no_bit() {
  write_segmenter resize=600
  make_masks train 6 700x700 classes=3 border=true
  sed -i 's/^type = softmax_loss/&\nignore_label = 255/; /^test/d' net.ini
  succeeds on_cpu -c net.ini -o kept --steps 6
  succeeds on_cpu -c net.ini -o decoded --steps 6 --memory-limit 4M
  assert_same <(tensor_bytes kept/last.safetensors) <(tensor_bytes decoded/last.safetensors)
}
