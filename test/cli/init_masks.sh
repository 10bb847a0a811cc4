# shellcheck shell=bash
# `ctrain init` on images with masks: what it finds, the U-Net that it sizes, and that its config trains as it is.
# shellcheck source=test/support/data.sh
source "$ROOT/test/support/data.sh"

make_masks() { "$TOOLS/make_masks" "$@"; }
init() { on_cpu init --deterministic "$@"; }
# value_of KEY...: all their values in net.ini, without comments.
value_of() {
  local key
  for key; do sed -nE "s/^$key = (.*)/\1/p" net.ini | sed -E 's/ +; .*//'; done | xargs
}
train_briefly() { train --steps "${1:-2}" --set train.warmup_steps= --set train.test_every=0; }

test_three_commands_from_two_folders_to_masks() {
  make_masks cells 20 16x16 mixed=true style=white ending=_mask
  make_masks new 3 21x13 style=white seed=2
  succeeds init cells
  assert_contains stderr 'masks of 2 classes' 'a new U-Net' 'mirrored and turned' 'held out' 'time     about'
  assert_lacks stderr warning
  succeeds train_briefly 50
  assert_lacks stderr warning
  succeeds on_cpu predict -w run/best.safetensors new/images -o found
  assert_equal "$(cd found && echo *.png)" '0.png 1.png 2.png'
  succeeds on_cpu test -w run/best.safetensors --test-data new/images --set data.test_labels=new/masks --json
  assert_json stdout '.[0].iou > 0.9'
}

# arrange FOLDER IMAGES MASKS SEED: a set under these names.
arrange() {
  make_masks made 3 8x8 "seed=$4"
  mkdir -p "$1/$2" "$1/$3"
  mv made/images/* "$1/$2"
  mv made/masks/* "$1/$3"
}
found_sets() { value_of train train_labels test test_labels; }

test_the_usual_layouts_are_recognised() {
  arrange a Imgs Ground_Truth 1
  succeeds init a
  assert_equal "$(found_sets)" 'a/Imgs a/Ground_Truth'
  succeeds init a/Imgs
  assert_equal "$(found_sets)" 'a/Imgs a/Ground_Truth'

  arrange b/unpacked train/images train/labels 1
  arrange b/unpacked test/images test/labels 2
  arrange b/unpacked val/images val/labels 3
  succeeds init b
  assert_equal "$(found_sets | sed 's|b/unpacked/||g')" 'train/images train/labels val/images val/labels'
  succeeds init b/unpacked/train --test-data b/unpacked/test
  assert_equal "$(value_of test_labels)" b/unpacked/test/labels

  arrange c images/training annotations/training 1
  arrange c images/validation annotations/validation 2
  succeeds init c
  assert_equal "$(found_sets)" 'c/images/training c/annotations/training c/images/validation c/annotations/validation'

  # A competition's test images have no masks.
  arrange d train train_masks 1
  arrange d test ../hidden 2
  succeeds init d
  assert_equal "$(found_sets) $(value_of test_share)" 'd/train d/train_masks 0.2'
  assert_contains stderr 'd/test has no masks'

  make_masks e 3 8x8 ending=_mask
  mv e/masks/* e/images
  succeeds init e/images
  assert_equal "$(found_sets)" 'e/images e/images'
  mkdir e/other
  mv e/images/2* e/other
  rmdir e/masks
  succeeds init e
  assert_equal "$(found_sets)" 'e e'

  arrange f Skin_Training_Input Skin_Training_GroundTruth 1
  arrange f imagesTs labelsTs 2
  succeeds init f
  assert_equal "$(value_of train_labels test_labels)" 'f/Skin_Training_GroundTruth f/labelsTs'

  arrange g JPEGImages SegmentationClass 1
  mkdir -p g/ImageSets/Segmentation
  printf '%s\n' 0 1 >g/ImageSets/Segmentation/train.txt
  echo 2 >g/ImageSets/Segmentation/val.txt
  printf 'Pixel Value, Class\n0, glass\n1, cell\n' >g/SegmentationClass/_classes.csv
  succeeds init g
  assert_equal "$(value_of root test)" 'g/JPEGImages g/ImageSets/Segmentation/val.txt'
  assert_contains stderr 'glass, cell'
}

test_boxes_and_empty_masks_are_named() {
  make_masks boxes 3 8x8
  rm -r boxes/masks
  mkdir boxes/labels
  echo '0 0.5 0.5 0.1 0.1' >boxes/labels/0.txt
  fails_with 2 'boxes and polygons are not read' init boxes
  make_images 3 8x8 0 boxes/labels/ png
  fails_with 2 'only one class has pixels' init boxes
}

test_255_among_class_numbers_is_ignored() {
  make_masks cells 5 8x8 classes=3 border=true
  succeeds init cells
  assert_equal "$(value_of ignore_label)" 255
  succeeds train_briefly
  assert_contains run/config.ini 'filters = 3'
}

test_colours_get_a_list_of_classes() {
  make_masks cells 5 8x8 classes=3 style=colours
  succeeds init cells
  assert_equal "$(value_of classes) $(head -1 net.classes.txt)" 'net.classes.txt class_0 0,0,0'
  sed -i 's/class_0/glass/' net.classes.txt
  succeeds train_briefly
  succeeds on_cpu test -w run/best.safetensors --json
  assert_json stdout '.[0].classes | length == 3 and .[0].name == "glass"'
  fails_with 2 'data.classes=FILE' init cells
  succeeds init cells --set data.classes=net.classes.txt
  assert_contains net.classes.txt glass
}

# drawn FOLDER CLASS: six sets of 8x8 with 12 bits, whose pixels have the class that the awk expression gives.
drawn() {
  mkdir -p "$1/images" "$1/masks"
  awk -v folder="$1" 'BEGIN {
    for (n = 0; n < 6; n++) {
      image = folder "/images/" n ".pgm"; mask = folder "/masks/" n ".pgm"
      print "P2 8 8 4095" >image; print "P2 8 8 255" >mask
      for (y = 0; y < 8; y++) for (x = 0; x < 8; x++) { c = '"$2"'; print 2000 * c + n >image; print c >mask }
    } }'
}

test_classes_that_keep_to_a_side_limit_the_moves() {
  drawn lungs 'x < 4'
  succeeds init lungs
  assert_equal "$(value_of mirror quarter_turns)" ''
  drawn roads 'y < 4'
  succeeds init roads
  assert_equal "$(value_of mirror) $(value_of quarter_turns)" 'true '
  assert_near "$(value_of mean)" 62.4 0.1
  succeeds train_briefly
}

test_rare_classes_weigh_more() {
  drawn specks 'x == n && y == n && n % 2'
  succeeds init specks
  assert_equal "$(value_of class_weights)" '1, 1.6'
  succeeds train_briefly
}

test_idx_labels_for_each_pixel_are_masks() {
  make_idx train 4 1x4x4 2
  printf '\0\0\10\3\0\0\0\4\0\0\0\4\0\0\0\4' >train-labels
  printf '\0\1\0\2%.0s' {1..16} >>train-labels
  mkdir set
  mv train-* set
  succeeds init set
  assert_contains stderr 'masks of 3 classes'
  succeeds train_briefly
}

test_large_images_shrink_if_their_regions_are_thick() {
  make_masks cells 2 512x512
  succeeds init cells
  (($(value_of resize) >= 128 && $(value_of resize) <= 170)) || fail "resizes to $(value_of resize)"
  assert_equal "$(value_of crop)" 128
}

# classifier LAYERS...: ./first/last.safetensors, of these layers and a pool and a head.
classifier() {
  make_idx photos 6 1x32x32 3
  printf '%s\n' '[train]' batch_size=2 steps=0 learning_rate=0.1 '[data]' format=idx train=photos-images \
    train_labels=photos-labels scale=0.004 "${@//|/$'\n'}" '[average]' type=avg_pool global=true '[fc]' type=dense units=3 \
    '[cross_entropy]' type=softmax_loss >first.ini
  succeeds on_cpu train -c first.ini -o first --deterministic
  make_masks cells 4 16x16
}

test_a_classifier_becomes_the_encoder() {
  local weights
  classifier '[stem]|type=conv|filters=4|kernel=4|stride=4|activation=relu' '[a]|type=residual|filters=4' \
    '[b]|type=residual|filters=8|stride=2' '[wide]|type=conv|filters=16|kernel=1|activation=relu'
  succeeds init cells -w first/last.safetensors
  assert_equal "$(value_of remove_from input skip factor)" 'wide data b a detail 4'
  succeeds "$CTRAIN" export -w first/last.safetensors -o first.onnx
  for weights in first/last.safetensors first.onnx; do
    succeeds init cells -w $weights --force
    assert_equal "$(value_of factor)" 4
    succeeds train_briefly
    assert_equal "$(grep -o 'warning: [a-z]*: [a-z]*' stderr | sort -u | xargs)" 'warning: unused: fc warning: unused: wide'
  done
}

test_an_encoder_without_padding_is_fitted_by_size() {
  classifier '[a]|type=conv|filters=4|kernel=3|activation=relu' '[b]|type=conv|filters=8|kernel=3|stride=2|activation=relu'
  succeeds init cells -w first/last.safetensors
  assert_equal "$(value_of size)" 'a data'
  succeeds train_briefly
}

test_a_segmenter_keeps_its_head_only_for_as_many_classes() {
  local weights
  make_masks two 4 8x8
  make_masks three 4 8x8 classes=3
  succeeds init two
  succeeds train_briefly
  cp run/last.safetensors first.safetensors
  succeeds "$CTRAIN" export -w first.safetensors -o first.onnx
  for weights in first.safetensors first.onnx; do
    succeeds init two -w $weights --force
    assert_contains stderr 'with its own head'
    succeeds init three -w $weights --force
    assert_equal "$(value_of filters fresh)" 'classes true'
    succeeds train_briefly
    assert_lacks stderr warning
  done
  make_pets pets 0 3
  fails_with 2 'the data has no masks' init pets -w first.safetensors --force
}
