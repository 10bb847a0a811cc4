# shellcheck shell=bash
# Folders of masks through the commands. test/unit/test_mask_sets.c has the kinds of file and name.

# Writes the sets a and b, with make_masks' options, and net.ini.
two_sets() {
  "$TOOLS/make_masks" a 12 16 "$@"
  "$TOOLS/make_masks" b 4 16 seed=1 mixed=true "$@"
  cat >net.ini <<'END'
[train]
batch_size = 4
steps = 6
learning_rate = 0.1

[data]
format = folder
train = a/images
train_labels = a/masks
test = b/images
test_labels = b/masks
mean = 128
scale = 0.02

[scores]
type = conv
filters = classes
kernel = 1

[cross_entropy]
type = softmax_loss
END
}

test_bad_masks_are_named_before_step_1() {
  two_sets
  mv a/masks/3.png a/masks/30.png
  fails_with 2 '1 of its 12 images has no mask' "$CTRAIN" -c net.ini -o run
  assert_contains stderr ': 3.png;' 'Masks without an image: 30.png'
  cp a/masks/30.png a/masks/3.png
  succeeds "$CTRAIN" check -c net.ini
  assert_contains stderr 'left out 1 mask without an image: 30.png'
  cp a/masks/3.png a/masks/3_mask.png
  fails_with 2 'both 3.png and 3_mask.png could be the mask of 3.png' "$CTRAIN" check -c net.ini
  rm a/masks/3_mask.png
  "$TOOLS/make_masks" small 2 8
  cp small/masks/* a/masks
  fails_with 2 'a/masks/0.png: the mask is 8x8, but its image is 16x16' "$CTRAIN" check -c net.ini
  assert_contains stderr 'a/masks/1.png: the mask is 8x8'
  "$TOOLS/make_masks" a 12 16 classes=3 border=true
  fails_with 2 'ignore_label = 255' "$CTRAIN" -c net.ini -o run
  succeeds "$CTRAIN" check -c net.ini --set cross_entropy.ignore_label=255
  assert_contains stdout 3x16x16
  [ ! -e run/last.safetensors ] || fail 'a run began'
}

test_the_checkpoint_keeps_the_colours_of_the_classes() {
  two_sets classes=3 style=colours
  fails_with 2 'colours, not class numbers: 0,0,0 / 40,0,20 / 80,0,40' "$CTRAIN" -c net.ini -o run
  printf 'name,r,g,b\nsky,0,0,0\nroad,40,0,20\ncar,80,0,40\n' >classes.csv
  succeeds "$CTRAIN" -c net.ini -o run --set data.classes=classes.csv
  succeeds "$CTRAIN" test -w run/last.safetensors --json
  assert_json stdout '[.[0].classes[].name] == ["sky", "road", "car"]'
  jq .classes stdout >before
  printf 'car 80 0 40\nroad 40 0 20\nsky 0 0 0\n' >classes.csv
  mv b elsewhere
  for folder in elsewhere elsewhere/images; do
    succeeds "$CTRAIN" test -w run/last.safetensors --json --data "$folder"
    jq .classes stdout >after
    assert_same before after
  done
  mv elsewhere/images pictures
  fails_with 2 '--set data.test_labels=FOLDER' "$CTRAIN" test -w run/last.safetensors --data pictures
}

test_a_share_of_whole_images_is_held_out() {
  two_sets style=white ending=_mask
  sed -i '/^test/d' net.ini
  succeeds "$CTRAIN" -c net.ini -o run --set data.test_share=0.25
  assert_contains stderr '9 of 12 images' '3 held out of 12 images'
  succeeds "$CTRAIN" test -w run/last.safetensors --json
  assert_json stdout '[.[0].classes[].count] | length == 2 and add == 3 * 16 * 16'
  printf 'ground\ndisc\n' >names.txt
  succeeds "$CTRAIN" test -w run/last.safetensors --json --set data.test_limit=2 --set data.classes=names.txt
  assert_json stdout '.[0].classes | (map(.count) | add) == 2 * 16 * 16 and .[1].name == "disc"'
}

test_masks_are_not_taken_for_other_labels() {
  two_sets
  fails_with 2 'the labels are masks' "$CTRAIN" check -c net.ini --set data.balance=true
  fails_with 2 'are not named' "$CTRAIN" check -c net.ini --set data.test_labels=
  fails_with 2 'stores no masks' "$CTRAIN" pack a -o db
  fails_with 2 'stores no masks' "$CTRAIN" pack a/images -o db
  cp b/images/0.png a/images/copy.png
  cp b/masks/0.png a/masks/copy.png
  succeeds "$CTRAIN" check -c net.ini --set data.crop=16
  assert_contains stderr 'left out of training 1 of its 13 records'
}
