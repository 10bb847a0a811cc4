# shellcheck shell=bash
# Caffe's segmenters: Deconvolution, Crop and losses over maps. The record was made by Caffe 1.0.
# shellcheck disable=SC2016 # backquotes are the messages' own
# shellcheck source=test/support/caffe.sh
. "$ROOT/test/support/caffe.sh"

copy_fcn() {
  cp "$ROOT"/test/fixtures/caffe/fcn/* .
  make_pairs train 4 13 10
  make_pairs test 1 15 17
}

# import_changed SED_SCRIPT: the FCN without its solver, as net.ini.
import_changed() {
  sed "$1" "$ROOT/test/fixtures/caffe/fcn/net.prototxt" >changed
  succeeds "$CTRAIN" import changed
  mv stdout net.ini
}

# The sed script that replaces the Python layer with an Input layer of these fields.
input_layer() { echo "2,4c layer { name: 'in' type: 'Input' top: 'data' $1 }"; }

test_an_fcn_trains_as_in_caffe() {
  copy_fcn
  train_like_caffe solver.prototxt fcn
  assert_contains net.ini 'Point the paths' 'size = upscore2' 'size = data'
  assert_near "$(loss_error fcn train)" 0 1e-4
  assert_near "$(loss_error fcn test)" 0 1e-4
  assert_near "$(jq -s '.[-1].accuracy' run/metrics.jsonl)" 0.664706 1e-6
  assert_json weights.json '.[0].share < 1e-3'
}

# The fixed layer has another name in the net, so the file cannot fill it.
test_fixed_upsampling_needs_no_weights_and_starts_as_caffes() {
  copy_fcn
  local script
  for script in '' 's/group: 4//; s/weight_filler { type: "bilinear" }//'; do
    sed "s/name: \"upscore\"/name: \"enlarge\"/; $script" "$ROOT/test/fixtures/caffe/fcn/net.prototxt" >net.prototxt
    rm -rf net.ini run
    succeeds "$CTRAIN" import solver.prototxt -o net.ini
    succeeds "$CTRAIN" -c net.ini -w fcn.start.caffemodel -o run --deterministic --set data.shuffle=false
    assert_contains stderr 'fresh: enlarge.weight'
    assert_near "$(loss_error fcn train)" 0 1e-4
  done
  assert_contains net.ini 'interpolates unless'
  import_changed 's/group: 4//; s/kernel_size: 4 stride: 2$/kernel_size: 6 stride: 2/'
  assert_contains net.ini 'init = bilinear_all' 'off the centre'
}

test_a_deploy_net_writes_the_masks_of_the_trained_one() {
  copy_fcn
  succeeds "$CTRAIN" import solver.prototxt -o trained.ini
  succeeds "$CTRAIN" predict -c trained.ini -w fcn.end.caffemodel test/images -o expected
  import_changed "/name: \"loss\"/,\$d; $(input_layer 'input_param { shape { dim: [1, 3, 20, 20] } }')"
  succeeds "$CTRAIN" predict -c net.ini -w fcn.end.caffemodel --set data.mean=104.5,116.5,122.5 test/images -o masks
  assert_same expected/0.png masks/0.png
}

test_each_normalisation_of_a_map_has_its_weight() {
  local input
  input=$(input_layer "top: 'label' input_param { shape { dim: [5, 3, 20, 10] } shape { dim: [5, 1, 20, 10] } }")
  import_changed "s/normalize: false/normalization: FULL/; s/bottom: \"data\" top: \"score\"/bottom: \"label\" top: \"score\"/; $input"
  assert_contains net.ini 'label_kind = mask' 'weight = 5e-05' 'mean_over = samples' 'size = data'
  succeeds "$CTRAIN" check -c net.ini --no-data
  import_changed "s/normalize: false/normalization: NONE/; s/seed/batch_size/"
  assert_contains net.ini 'batch_size = 1337' 'weight = 13.37' 'mean_over = samples'
  import_changed "s/ignore_label: 255 normalize: false/normalization: FULL/"
  assert_lacks net.ini mean_over
}

test_what_would_compute_something_else_is_refused() {
  refused 's/\[1, 2, 1\]/[2, 1]/' fcn/net.prototxt bad:22: 'crops 3 axes and has 2'
  refused 's/axis: 1 offset: \[1, 2, 1\]/axis: 0 offset: 1/' fcn/net.prototxt bad:22: 'crops the batch'
  refused 's/axis: 2 offset/axis: 3 offset/' fcn/net.prototxt bad:27: 'only the data tells'
  refused 's/normalize: false/normalization: FULL/' fcn/net.prototxt bad:29: 'use VALID'
  refused 's/"Deconvolution"/"Convolution"/' fcn/net.prototxt bad:2: 'cannot run a Python layer'
  refused 's/type: "Eltwise"/type: "Python"/' fcn/net.prototxt 'no layer of type Python ("fuse"'
}
