# shellcheck shell=bash disable=SC2016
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

# counts FLAG...: tests run/last.safetensors, and prints each class's pixels.
counts() {
  succeeds "$CTRAIN" test -w run/last.safetensors --json "$@"
  jq -c '[.classes[].count]' stdout
}

test_a_flag_finds_the_masks_in_the_usual_places() {
  two_sets ending=_mask
  succeeds "$CTRAIN" -c net.ini -o run
  local expected folder
  expected=$(counts)
  mkdir both nnunet
  cp b/*/* both
  cp -r b/images val
  cp -r b/masks val_labels
  cp -r b/masks nnunet/labelsTr
  mkdir nnunet/imagesTr
  for i in 0 1 2 3; do cp "b/images/$i.png" "nnunet/imagesTr/${i}_0000.png"; done
  for folder in both val/ nnunet/imagesTr; do
    assert_equal "$(counts --data "$folder")" "$expected"
  done
}

test_mask_ending_picks_among_several_masks() {
  two_sets ending=_gt_ids
  succeeds "$CTRAIN" -c net.ini -o run
  local expected
  expected=$(counts)
  for i in 0 1 2 3; do cp "b/images/$i.png" "b/masks/${i}_gt_color.png"; done
  fails_with 2 'set `mask_ending`' "$CTRAIN" test -w run/last.safetensors
  assert_equal "$(counts --set data.mask_ending=_ids)" "$expected"
  fails_with 2 'name ends with `_id`' "$CTRAIN" test -w run/last.safetensors --set data.mask_ending=_id
  cp b/masks/*_ids.png b/images
  assert_equal "$(counts --set data.mask_ending=ids.png --set data.test_labels=b/images)" "$expected"
}

test_lists_pick_the_images_of_a_folder() {
  two_sets ending=_L
  succeeds "$CTRAIN" -c net.ini -o run
  local expected
  expected=$(counts)
  mkdir a/{images,masks}/'day 2'
  cp b/images/* 'a/images/day 2'
  cp b/masks/* 'a/masks/day 2'
  rm a/masks/{3,4,5,6,7,8,9,10,11}_L.png
  printf '# comment\n0\n1.png\n\n2 1 1 1\n' >train.txt
  printf '%s\r\n' 'day 2/0' './day 2/1.png' 'day 2\2' 'day 2/3,cat' >val.txt
  sed -i '/^test_labels/d; s|^train = .*|train = train.txt|; s|^test = .*|test = val.txt|' net.ini
  fails_with 2 'as `root` if this is a list' "$CTRAIN" check -c net.ini
  rm -r run
  succeeds "$CTRAIN" -c net.ini -o run --set data.root=a/images
  assert_contains stderr 'train data: 3 images'
  assert_equal "$(counts)" "$expected"
  assert_equal "$(counts --data b)" "$expected"
  echo 3 >>val.txt
  fails_with 2 '1 of its 5 images has no mask' "$CTRAIN" test -w run/last.safetensors
  echo 30 >>val.txt
  fails_with 2 'val.txt:6: `30` names no image' "$CTRAIN" test -w run/last.safetensors
}

test_a_class_that_only_one_head_ignores_gives_a_warning() {
  two_sets classes=3
  printf 'ignore_label = 0\n[iou]\ntype = iou\n' >>net.ini
  succeeds "$CTRAIN" check -c net.ini
  assert_contains stderr '[iou] counts the pixels of class 0, which [cross_entropy] ignores'
  succeeds "$CTRAIN" check -c net.ini --set iou.ignore_label=0
  assert_lacks stderr warning
  succeeds "$CTRAIN" check -c net.ini --set cross_entropy.ignore_label=255
  assert_lacks stderr warning
}

test_each_name_goes_to_its_class() {
  two_sets classes=3 border=true
  echo 'ignore_label = 255' >>net.ini
  succeeds "$CTRAIN" -c net.ini -o run
  local expected text
  expected=$(counts)
  for text in '# mine\nsky\nroad\ncar' 'Class\nsky\nroad\ncar' 'names:\n  0: sky\n  1: road\n  2: car' \
    'car 2\nignore 255\nroad 1\nsky 0'; do
    printf '%b\n' "$text" >names.txt
    rm -r run
    succeeds "$CTRAIN" -c net.ini -o run --set data.classes=names.txt
    assert_equal "$(counts)" "$expected"
    assert_json stdout '[.[0].classes[].name] == ["sky", "road", "car"]'
  done
  printf 'nc: 3\nnames:\n  0: sky\n  1: road\n  2: car\n' >names.txt
  fails_with 2 'names.txt:2: `names:` is no class' "$CTRAIN" check -c net.ini --set data.classes=names.txt
  echo sky,road,car >names.txt
  fails_with 2 'names fewer than two classes' "$CTRAIN" check -c net.ini --set data.classes=names.txt
  printf 'sky 0\nroad 1\ncar 2\nvoid 255\n' >names.txt
  fails_with 2 'makes that class 3, `void`' "$CTRAIN" check -c net.ini --set data.classes=names.txt
}

# Replaces a 16x16 mask by one that has only this value, given in octal.
flood() {
  rm "$1.png"
  { printf 'P5 16 16 255\n' && head -c 256 /dev/zero | tr '\0' "\\$2"; } >"$1.pgm"
}

test_the_one_mask_with_an_odd_value_is_named() {
  two_sets style=white
  flood a/masks/5 007
  fails_with 2 '5.pgm: it holds 7, while nearly all masks' "$CTRAIN" check -c net.ini
  fails_with 2 '5.pgm: it holds 7, while nearly all masks' "$CTRAIN" init a -o new.ini
  "$TOOLS/make_masks" ones 5 16
  cp ones/masks/* a/masks
  rm a/masks/5.pgm a/images/5.png
  fails_with 2 'it holds 255, while other masks hold 1' "$CTRAIN" init a -o new.ini
  rm -r a b
  two_sets classes=3
  succeeds "$CTRAIN" check -c net.ini
  assert_lacks stderr warning
  flood a/masks/5 011
  "$TOOLS/make_masks" b 2 16 seed=1 classes=3
  flood b/masks/1 003
  succeeds "$CTRAIN" check -c net.ini
  assert_contains stderr '5.pgm: only this mask holds 9' '1.pgm: this test mask holds class 3'
}

test_an_ignored_number_is_no_class_in_a_net_with_blocks() {
  two_sets classes=3
  flood a/masks/5 372
  sed 's/^\[scores\]/[part]\ntype = block\n[part.only]\ntype = relu\n[first]\ntype = part\n&/' net.ini >blocks.ini
  for config in net.ini blocks.ini; do
    succeeds "$CTRAIN" check -c "$config" --set cross_entropy.ignore_label=250
    assert_contains stdout ' 3x16x16'
    assert_lacks stdout 251x16x16
  done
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
  fails_with 2 'stores no masks' "$CTRAIN" pack a/images -o db
  succeeds "$CTRAIN" pack a -o db
  assert_contains stderr '`images` and `masks` are taken as two classes'
  cp b/images/0.png a/images/copy.png
  cp b/masks/0.png a/masks/copy.png
  succeeds "$CTRAIN" check -c net.ini --set data.crop=16
  assert_contains stderr 'left out of training 1 of its 13 records'
}

test_a_list_that_would_misname_the_classes_is_refused() {
  two_sets classes=3
  printf 'id,name,r,g,b\n0,sky,0,0,0\n1,road,40,0,20\n2,car,80,0,40\n' >classes.csv
  succeeds "$CTRAIN" check -c net.ini --set data.classes=classes.csv
  sed -i 's/^1,/3,/' classes.csv
  fails_with 2 "classes.csv:3: the masks hold class numbers, but this line's \`id\`" \
    "$CTRAIN" check -c net.ini --set data.classes=classes.csv
  printf '[\n"sky",\n"road",\n"car"\n]\n' >classes.txt
  fails_with 2 'looks like JSON' "$CTRAIN" check -c net.ini --set data.classes=classes.txt
}
