# shellcheck shell=bash
# A checkpoint owns all that its answers depend on, and weights reach a net whole or not at all.
# shellcheck disable=SC2016 # backquotes are the messages' own
# shellcheck source=test/support/data.sh
source "$ROOT/test/support/data.sh"

PHOTOS=(photos/red/0.png photos/green/more/0.JPG photos/blue/0.jpeg)

# conv_net KEY=VALUE...: net.ini with two convolutions, on the photos with these keys of [data].
conv_net() {
  [ -d photos ] || make_photos photos
  printf '%s\n' '[train]' batch_size=4 steps=12 learning_rate=0.02 '[data]' format=folder train=photos test=photos "$@" \
    '[conv1]' type=conv filters=4 kernel=3 activation=relu '[conv2]' type=conv filters=5 kernel=3 activation=tanh \
    '[fc]' type=dense units=3 '[cross_entropy]' type=softmax_loss '[accuracy]' type=accuracy >net.ini
}

trained_net() {
  conv_net "$@"
  succeeds train
  cp run/last.safetensors trained.safetensors
}

# answers FLAGS...: the probability of each class for three photos, in the order of the labels.
answers() {
  on_cpu predict --deterministic --json --quiet "$@" "${PHOTOS[@]}" |
    quick_jq -sc 'map([.labels, .probabilities] | transpose | sort | .[][1])'
}

assert_same_answers() {
  quick_jq -ne --argjson a "$1" --argjson b "$2" '($a | length) == 9 and ([$a, $b] | transpose | all(.[0] - .[1] | fabs < 1e-5))' \
    >/dev/null || fail "$1 is not $2"
}

loss_of() { on_cpu test --deterministic --json --quiet "$@" | quick_jq .loss; }

test_the_mean_image_outlives_its_file() {
  make_photos photos
  make_images 2 8x8 255,255,255 white/all/ png
  succeeds "$CTRAIN" pack photos -o db --resize 8x8 --mean mean
  trained_net resize=8x8 mean_file=mean scale=0.01
  local before loss
  before=$(answers -w trained.safetensors) loss=$(loss_of -w trained.safetensors)
  succeeds on_cpu train -c net.ini -o halves --deterministic --stop-at 5
  succeeds "$CTRAIN" pack white -o other --mean mean --force
  assert_same_answers "$before" "$(answers -w trained.safetensors)"
  assert_same_answers "$before" "$(answers -w trained.safetensors -c net.ini)"
  assert_equal "$(loss_of -w trained.safetensors -c net.ini)" "$loss"
  [ "$(loss_of -w trained.safetensors --set data.mean_file=mean)" != "$loss" ] || fail '--set had no effect'
  rm mean
  succeeds on_cpu train -c net.ini -o halves --deterministic --resume
  assert_equal "$(loss_of -w halves/last.safetensors)" "$loss"
}

test_keys_left_out_are_inherited() {
  trained_net resize=9 crop=8 mean=120,110,100 std=60
  grep -Ev '^(resize|crop|mean|std)=' net.ini >bare.ini
  assert_same_answers "$(answers -w trained.safetensors)" "$(answers -w trained.safetensors -c bare.ini)"
  assert_equal "$(loss_of -w trained.safetensors -c bare.ini)" "$(loss_of -w trained.safetensors)"
  succeeds "$CTRAIN" export -w trained.safetensors -o own.onnx
  succeeds "$CTRAIN" export -w trained.safetensors -c bare.ini -o bare.onnx
  assert_same own.onnx bare.onnx
}

test_a_conflict_is_refused_unless_a_flag_asks_for_it() {
  trained_net resize=9 crop=8 mean=120 std=60
  local edit text own
  own=$(answers -w trained.safetensors)
  while IFS='|' read -r edit text; do
    sed "$edit" net.ini >other.ini
    fails_with 2 "$text" on_cpu predict -c other.ini -w trained.safetensors "${PHOTOS[@]}"
    fails_with 2 "$text" on_cpu test -c other.ini -w trained.safetensors
    fails_with 2 "$text" "$CTRAIN" export -c other.ini -w trained.safetensors -o net.onnx
  done <<'END'
s/mean=120/mean=100/|`mean` is 100, but was 120
s/resize=9/resize=9x9/|`resize` is 9x9, but was 9
s/std=60/&\nscale=2/|`scale` is 2, but was not set
s/std=60/&\nchannel_order=bgr/|`channel_order` is bgr, but was rgb
s/activation=relu/activation=silu/|`activation` is silu, but was relu
/activation=tanh/d|`activation` is not set, but was tanh
s/softmax_loss/sigmoid_loss/|`type` is sigmoid_loss, but was softmax_loss
s/^\[fc\]/[extra]\ntype=relu\n&/|[fc] reads other layers
END
  [ ! -e net.onnx ]
  for edit in 's/mean=120/mean=120,120,120.0\nscale=1\nchannels=3/' 's/kernel=3/kernel=3x3\nstride=1\nlr_mult=2/' \
    's/^\[fc\]/[drop]\ntype=dropout\n&/' 's/type=accuracy/&\ntop_k=2/' 's/activation=relu/[own]\ntype=relu/'; do
    sed "$edit" net.ini >other.ini
    assert_same_answers "$own" "$(answers -c other.ini -w trained.safetensors)"
  done
  local asked=(-w trained.safetensors --set data.mean=100 --set conv1.activation=silu)
  assert_same_answers "$(answers "${asked[@]}")" "$(answers -c net.ini "${asked[@]}")"
  [ "$(answers "${asked[@]}")" != "$own" ] || fail '--set had no effect'
}

test_keys_that_give_the_same_float_do_not_conflict() {
  tiny_config | sed 's/^\[fc1\]/[local]\ntype = lrn\n\n&/' >net.ini
  succeeds "$CTRAIN" -c net.ini -o run --steps 1 --deterministic
  sed 's/^type = lrn/&\nalpha = 9.99999975e-05/' net.ini >same.ini
  succeeds "$CTRAIN" test -c same.ini -w run/last.safetensors --deterministic
  sed 's/^type = lrn/&\nalpha = 2e-4/' net.ini >other.ini
  fails_with 2 alpha "$CTRAIN" test -c other.ini -w run/last.safetensors --deterministic
}

test_fine_tuning_inherits_the_normalisation() {
  trained_net resize=8x8 mean=120,110,100 std=60,50,40 channel_order=bgr
  local own
  own=$(answers -w trained.safetensors)
  conv_net resize=8x8
  succeeds train -w trained.safetensors --steps 0
  assert_same_answers "$own" "$(answers -w run/last.safetensors)"
  succeeds train -w trained.safetensors --steps 0 --set data.channel_order=rgb
  assert_contains run/config.ini 'mean = 100, 110, 120'
  assert_same_answers "$own" "$(answers -w run/last.safetensors)"
  succeeds train -w trained.safetensors --steps 0 --set data.scale=0.01
  assert_lacks run/config.ini mean std
}

test_a_net_trained_on_rgb_exports_for_caffes_bgr() {
  trained_net resize=8x8 mean=120,110,100 scale=0.02
  local own
  own=$(answers -w trained.safetensors)
  succeeds "$CTRAIN" export -w trained.safetensors -o net.caffemodel
  assert_same_answers "$own" "$(answers -c net.ini -w net.caffemodel)"
  assert_same_answers "$own" "$(answers -c run/config.ini -w net.caffemodel)"
  # As Caffe runs it: the file's weights as they are, on BGR images.
  assert_same_answers "$own" \
    "$(answers -c net.ini -w net.caffemodel --weights-order bgr --set data.channel_order=bgr --set data.mean=100,110,120)"
  # As Caffe saves it, under a name of its own.
  sed 's/ctrain, for images in bgr/a net that Caffe has kept/' net.caffemodel >saved.caffemodel
  assert_same_answers "$own" "$(answers -c run/config.ini -w saved.caffemodel)"
  fails_with 2 'in which order `mean`' on_cpu predict -c net.ini -w saved.caffemodel "${PHOTOS[@]}"
}

test_the_order_of_colours_passes_through_layers_that_keep_them_apart() {
  conv_net resize=8x8 mean=120 scale=0.02
  sed -i 's/^\[conv1\]/[norm]\ntype=batch_norm\n[each]\ntype=conv\nfilters=6\ngroups=3\nkernel=1\n[both]\ntype=concat\ninput=each,data\n&/' net.ini
  succeeds train
  succeeds "$CTRAIN" export -w run/last.safetensors -o net.caffemodel
  assert_same_answers "$(answers -w run/last.safetensors)" "$(answers -c net.ini -w net.caffemodel --set data.channel_order=bgr)"
  succeeds train --set conv1.groups=3 --set conv1.filters=6
  fails_with 2 '[conv1] ties the net' "$CTRAIN" export -w run/last.safetensors -o net.caffemodel
}

test_raw_records_are_exported_as_they_were_trained() {
  make_lmdb db 6:3x4x4:0 6:3x4x4:1 6:3x4x4:2
  write_net format=lmdb train=db test=db channel_order=rgb
  succeeds train
  succeeds "$CTRAIN" export -w run/last.safetensors -o net.caffemodel
  assert_near "$(loss_of -c net.ini -w net.caffemodel --weights-order rgb)" "$(loss_of -w run/last.safetensors)" 1e-6
}

test_a_net_trained_on_pictures_is_tested_on_caffes_database() {
  trained_net resize=8x8 mean=120,110,100 scale=0.02
  succeeds "$CTRAIN" pack photos -o packed --resize 8x8
  mkdir db
  cp packed/data.mdb db
  local lmdb=(-w trained.safetensors --set data.format=lmdb)
  assert_equal "$(loss_of "${lmdb[@]}" --data db)" "$(loss_of "${lmdb[@]}" --data packed)"
}

test_images_are_decoded_to_the_channels_of_the_weights() {
  trained_net resize=8x8 mean=120 scale=0.02
  make_images 3 8x8 40 grey/dark/ png
  make_images 3 8x8 120 grey/middle/ png
  make_images 3 8x8 220 grey/pale/ png
  succeeds "$CTRAIN" export -w trained.safetensors -o net.caffemodel
  local weights
  for weights in trained.safetensors net.caffemodel; do
    succeeds train -w $weights --data grey --test-data grey --set conv1.lr_mult=0
    assert_contains stderr '6 tensors loaded, 0 fresh'
    assert_contains run/config.ini 'shape = 3x8x8'
  done
}

test_a_fresh_layer_must_not_spoil_loaded_ones() {
  trained_net resize=8x8 mean=120 scale=0.02
  cp net.ini whole.ini
  sed 's/conv1/first/' whole.ini >net.ini
  fails_with 2 '[first] would start from new values and spoil' train -w trained.safetensors
  fails_with 2 '[first] would start' on_cpu check -c net.ini -w trained.safetensors
  [ ! -e run ]
  succeeds train -w trained.safetensors --set first.fresh=true
  succeeds train -w trained.safetensors --set first.init=xavier
  fails_with 2 '[first] would start' train -w trained.safetensors --set first.init=he --set conv2.init=he --set fc.init=he
  sed 's/conv2/second/; s/\[fc\]/[scores]/' whole.ini >net.ini
  succeeds train -w trained.safetensors
  fails_with 2 '[scores] is frozen' train -w trained.safetensors --set scores.lr_mult=0
  sed 's/^\[fc\]/[hidden]\ntype=dense\nunits=6\n&/' whole.ini >net.ini
  succeeds train
  cp run/last.safetensors deep.safetensors
  sed -i 's/conv2/second/; s/hidden/third/; s/\[fc\]/[scores]/' net.ini
  fails_with 2 '[second] would start from new values, as most of the net would' train -w deep.safetensors
}

test_a_layer_that_was_fresh_once_is_loaded_afterwards() {
  trained_net resize=8x8 mean=120 scale=0.02
  succeeds train -w trained.safetensors --set fc.fresh=true
  assert_contains stderr '4 tensors loaded, 2 fresh'
  cp run/last.safetensors second.safetensors
  succeeds on_cpu train -w second.safetensors -o third --steps 0
  assert_same_answers "$(answers -w second.safetensors)" "$(answers -w third/last.safetensors)"
}

test_frozen_layers_need_weights() {
  conv_net resize=8x8 mean=120 scale=0.02
  fails_with 2 '[conv1] is frozen, and would keep random values' on_cpu train -c "$ROOT/configs/flowers.ini" -o run \
    --data photos --set fc.units=3
  [ ! -e run ]
  succeeds train --set conv1.lr_mult=0 --set conv1.init=gaussian
}

test_predict_adds_nothing_that_no_loss_implies() {
  trained_net resize=8x8 mean=120 scale=0.02
  sed '/^\[cross_entropy\]/,$d' net.ini >bare.ini
  on_cpu predict -c bare.ini -w trained.safetensors --json "${PHOTOS[@]}" >scores
  assert_json scores 'any(.[].values[]; . < 0)'
  assert_same_answers "$(answers -w trained.safetensors)" "$(quick_jq -sc 'map(.values | map(exp) | add as $sum | .[] / $sum)' scores)"
  sed -i 's/softmax_loss/sigmoid_loss/' net.ini
  succeeds train
  printf '%s\n' '[shares]' type=sigmoid input=fc | cat net.ini - >shares.ini
  assert_same_answers "$(answers -w run/last.safetensors)" "$(answers -c shares.ini -w run/last.safetensors)"
}

test_an_export_to_safetensors_is_whole_and_private() {
  make_photos photos
  succeeds "$CTRAIN" pack photos -o db --resize 9x9 --mean mean
  trained_net resize=9x9 crop=8 mean_file=mean scale=0.01
  local own loss
  own=$(answers -w trained.safetensors) loss=$(loss_of -w trained.safetensors)
  succeeds "$CTRAIN" export -w trained.safetensors --format safetensors -o shared.bin
  rm -r db mean net.ini run trained.safetensors
  assert_lacks shared.bin "$PWD" optimizer. data_position
  assert_same_answers "$own" "$(answers -w shared.bin)"
  assert_equal "$(loss_of -w shared.bin --data photos)" "$loss"
  succeeds on_cpu predict -w shared.bin photos/red/0.png
  assert_contains stdout 'png: red ('
  printf x | dd of=shared.bin bs=1 seek=$(($(stat -c %s shared.bin) - 2)) conv=notrunc status=none
  fails_with 2 damaged on_cpu predict -w shared.bin photos/red/0.png
}

test_names_that_are_not_utf8_stay_apart() {
  make_images 3 8x8 220,30,30 $'photos/caf\xe9/' png
  make_images 3 8x8 30,220,30 $'photos/caf\xe8/' png
  make_images 3 8x8 30,30,220 photos/café/ png
  trained_net mean=120 scale=0.02
  succeeds on_cpu predict -w trained.safetensors --json $'photos/caf\xe9/0.png'
  assert_json stdout 'first | .classes[0] == "caf\\xE9" and (.classes | sort) == ["caf\\xE8", "caf\\xE9", "café"]'
  succeeds "$CTRAIN" export -w trained.safetensors -o net.onnx
  assert_contains net.onnx 'caf\xE8' 'caf\xE9' café
}

test_a_test_takes_the_data_that_it_is_given() {
  trained_net resize=8x8 mean=120 scale=0.02
  make_images 2 8x8 30,30,220 other/red/ png
  succeeds on_cpu test -w trained.safetensors --data other --json
  assert_json stdout 'first | .samples == 2 and .accuracy == 0'
}

test_fine_tuning_keeps_the_units_of_deep_images() {
  "$TOOLS/make_scenes" photos 6 3x8x8 1 1 pnm
  trained_net resize=8x8 mean=120 scale=0.02 white_level=16383
  conv_net resize=8x8
  succeeds train -w trained.safetensors --steps 0
  assert_contains run/config.ini 'white_level = 16383'
}

test_a_colour_mean_image_takes_grey_images_as_colour() {
  make_photos photos
  succeeds "$CTRAIN" pack photos -o db --resize 8x8 --mean mean
  trained_net resize=8x8 mean_file=mean scale=0.01
  "$TOOLS/make_scenes" grey 6 1x8x8 1 1 png
  conv_net resize=8x8
  succeeds train -w trained.safetensors --data grey --test-data grey
  assert_contains run/config.ini 'shape = 3x8x8'
  assert_same_answers "$(answers -w trained.safetensors --set data.mean=100)" \
    "$(answers -w trained.safetensors --set data.mean_file= --set data.mean=100)"
}

test_sets_that_were_packed_unlike_reach_the_net_alike() {
  local ending
  for ending in png pnm; do
    rm -rf colour* grey*
    "$TOOLS/make_scenes" colour 9 3x8x24 1 1 $ending
    "$TOOLS/make_scenes" grey 6 1x8x24 1 2 $ending
    succeeds "$CTRAIN" pack colour -o colour-db --resize 8x8
    succeeds "$CTRAIN" pack grey -o grey-db
    write_net format=lmdb train=colour-db test=grey-db resize=8 crop=7
    succeeds train
    assert_contains run/config.ini 'stretch = 8x8'
    assert_near "$(loss_of -w run/last.safetensors)" \
      "$(loss_of -w run/last.safetensors --set data.format=folder --data grey)" 1e-5
  done
}
