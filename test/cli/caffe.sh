# shellcheck shell=bash
# Importing prototxt files, and weights from and to Caffe. The records were made by Caffe 1.0.
# shellcheck disable=SC2016 # backquotes are the messages' own
# shellcheck source=test/support/caffe.sh
. "$ROOT/test/support/caffe.sh"

test_old_syntax_trains_as_in_caffe() { matches_record old_syntax; }
test_pools_and_lrn_train_as_in_caffe() { matches_record windows; }
test_branches_and_weighted_losses_train_as_in_caffe() { matches_record branches; }
test_batch_norm_trains_as_in_caffe() { matches_record batch_norm; }
test_summed_losses_train_as_in_caffe() { matches_record regression; }
test_adadelta_trains_as_in_caffe() { matches_record adadelta; }
test_adagrad_trains_as_in_caffe() { matches_record adagrad; }

test_ignored_labels_under_iter_size_and_ties_count_as_in_caffe() {
  matches_record ignored
  assert_near "$(jq -s '.[-1].tied' run/metrics.jsonl)" 0.333333 1e-6
}

test_image_files_are_read_as_in_caffe() {
  make_pictures
  matches_record listed
  assert_contains net.ini 'alpha = drop' 'high_byte = true'
  assert_lacks net.ini exif
}

test_each_phase_has_its_own_root_folder() {
  copy_cases
  make_pictures
  mkdir held-out
  local file
  for file in pictures/*.ppm; do cp "$file" "held-out/test-${file#*/}"; done
  sed 's/^/test-/' pictures/list >test-list
  sed '5h; 6H; 5s/$/ include { phase: TRAIN }/
    6{p; g; s/top: "label"/& include { phase: TEST }/; s|pictures/list|test-list|; s|"pictures/"|"held-out/"|}' \
    listed.prototxt >solver
  train_like_caffe solver listed
  assert_contains net.ini 'root = pictures' 'test_root = held-out'
  assert_near "$(loss_error listed test)" 0 1e-4
  fails_with 2 "set \`test_root = $(realpath held-out)\`" "$CTRAIN" check -c net.ini --set data.test_root=pictures
}

test_a_test_phase_with_another_mean_or_no_crop_is_noted() {
  copy_cases
  sed '/name: "data"/{N; h; s/top: "label"/& include { phase: TRAIN }/p; g
    s/top: "label"/& include { phase: TEST }/; s/123/124/; s/crop_size: 12//}' reshaping.prototxt >solver
  succeeds "$CTRAIN" import solver -o net.ini
  assert_contains net.ini 'another mean' 'does not crop' 'mean = 104, 117, 123' 'crop = 12'
}

test_encoded_records_are_turned_only_where_caffe_turns_them() {
  copy_cases
  succeeds "$CTRAIN" import windows.prototxt
  assert_contains stdout 'exif = false'
  sed 's/scale: 0.02/& force_color: true/' windows.prototxt >forced
  succeeds "$CTRAIN" import forced
  assert_lacks stdout exif
}

test_pytorchs_momentum_does_not_match_the_record() {
  copy_cases
  succeeds "$CTRAIN" import windows.prototxt -o net.ini
  succeeds "$CTRAIN" -c net.ini -w windows.start.caffemodel -o run --set train.update_style=pytorch \
    --set data.shuffle=false
  assert_equal "$(jq -n "$(loss_error windows train) > 1e-3")" true
}

test_start_step_carries_the_schedule_on() {
  copy_cases
  succeeds "$CTRAIN" import windows.prototxt -o net.ini
  succeeds "$CTRAIN" -c net.ini -w windows.end.caffemodel -o run --start-step 4
  assert_json run/metrics.jsonl '.[0].step == 5 and (.[0].learning_rate - 0.002 | fabs) < 1e-9'
}

test_a_changed_net_lists_what_it_did_not_load() {
  copy_cases
  sed 's/name: "conv2"/name: "renamed"/; s/num_output: 4 weight/num_output: 7 weight/' windows.prototxt >changed
  succeeds "$CTRAIN" import changed -o net.ini
  succeeds "$CTRAIN" -c net.ini -w windows.end.caffemodel -o run --steps 1
  assert_contains stderr "fresh: renamed.weight" "unused: conv2.weight" "[7, 64]" "[4, 64]"
}

test_a_net_made_here_survives_a_caffemodel() {
  {
    tiny_config | sed '/^\[pool1\]/,$d; s/^activation = relu/batch_norm = true/'
    printf '[block]\ntype = residual\nfilters = 6\n[fc]\ntype = dense\nunits = 3\n[xent]\ntype = softmax_loss\n'
  } >net.ini
  succeeds "$CTRAIN" -c net.ini -o run --deterministic
  succeeds "$CTRAIN" export -w run/last.safetensors -o net.caffemodel
  succeeds "$CTRAIN" test -c net.ini -w net.caffemodel --json --deterministic
  assert_near "$(jq .loss stdout)" "$(jq -s '.[-1].loss' run/metrics.jsonl)" 1e-6
}

test_other_files_are_not_taken_for_weights() {
  copy_cases
  succeeds "$CTRAIN" import windows.prototxt -o net.ini
  head -c 3000 windows.end.caffemodel >cut.caffemodel
  printf '\x08\x05\x12\x0ca.caffemodel' >state.solverstate
  printf '\x89HDF\r\n' >net.h5
  { printf 'PK\x03\x04' && head -c 22 /dev/zero && printf '\x0c\0\0\0net/data.pkl'; } >net.pt
  : >empty
  fails_with 2 "cut short" "$CTRAIN" test -c net.ini -w cut.caffemodel
  fails_with 2 "solver state" "$CTRAIN" test -c net.ini -w state.solverstate
  fails_with 2 "HDF5" "$CTRAIN" test -c net.ini -w net.h5
  fails_with 2 "PyTorch" "$CTRAIN" test -c net.ini -w net.pt
  fails_with 2 "an empty file" "$CTRAIN" test -c net.ini -w empty
  fails_with 2 "a Caffe prototxt" "$CTRAIN" test -c net.ini -w windows.prototxt
  fails_with 2 "not weights" "$CTRAIN" test -c net.ini -w mean.binaryproto
  fails_with 2 "need no import" "$CTRAIN" import windows.end.caffemodel
}

test_what_ctrain_lacks_is_refused_by_name_and_line() {
  refused 's/"ReLU"/"BNLL"/' windows.prototxt bad:12: BNLL relu1
  refused 's/pad: 2/pad: 2 axis: 2/' windows.prototxt bad:10: axis
  refused 's/pad: 2/padding: 2/' windows.prototxt bad:10: padding
  refused 's/pad: 2/pad: 2 group: 1 group: 1/' windows.prototxt bad:10: "already given"
  refused 's/num_output: 6/num_output: 6.0/' windows.prototxt bad:10: num_output
  refused 's/pool: AVE/pool: STOCHASTIC/' windows.prototxt bad:20: STOCHASTIC
  refused 's/bottom: "norm1"/bottom: "norm"/' windows.prototxt bad:14: '"norm"'
  refused 's/lr_mult: [12]/name: "w"/g' windows.prototxt bad:9: shared
  refused 's/backend: LMDB//' windows.prototxt bad:5: LevelDB "ctrain pack"
  refused 's/backend: LMDB/& scale: 2/' windows.prototxt bad:6: scale
  refused 's/"step"/"sigmoid"/' windows.prototxt bad:2: sigmoid
  refused 's/^base_lr/regularization_type: "L1" &/' windows.prototxt bad:2: L1
  refused "\$d" windows.prototxt bad:4: "never closed"
  refused 's/rms_decay: 0.9/rms_decay: -1/' regression.prototxt beta2
  refused 's/"Adam"/"Lion"/' batch_norm.prototxt bad:2: Lion
  refused 's/"Adam"/"AdaGrad"/' batch_norm.prototxt bad:2: momentum
  refused 's/top: "sum"/& eltwise_param { coeff: [1, -1, 1] }/' batch_norm.prototxt bad:22: coeff
  refused 's/name: "relu1"/& include { phase: TRAIN }/' batch_norm.prototxt bad:15: "one phase"
  refused '4s/scale: 0.00390625/scale: 1/' old_syntax.net bad:3: scale differs
}

test_no_advice_to_remove_what_changes_the_net() {
  refused 's/pad: 2/pad: 2 axis: 2/' windows.prototxt "does not give Caffe's results"
  refused 's/pad: 2/padding: 2/' windows.prototxt 'the net may be another'
  assert_lacks stderr 'remove it'
}

# shape_of LAYER SED_SCRIPT: in an edited windows.prototxt.
shape_of() {
  sed "$2" windows.prototxt >edited
  succeeds "$CTRAIN" import edited
  mv stdout net.ini
  succeeds "$CTRAIN" check -c net.ini --no-data --set data.shape=3x12x12 --set data.mean_file=
  awk -v layer="$1" '$1 == layer { print $3 }' stdout
}

test_a_pools_rounding_is_imported() {
  copy_cases
  assert_equal "$(shape_of pool1 '11s/stride: 2/& ceil_mode: false/')" 6x5x5
  assert_equal "$(shape_of pool1 '11s/stride: 2/& round_mode: FLOOR/')" 6x5x5
  assert_equal "$(shape_of pool1 '11s/stride: 2/& ceil_mode: true/')" 6x6x6
  # Caffe has a seventh window, which holds no pixel.
  assert_equal "$(shape_of pool1 '11s/kernel_size: 3/kernel_size: 1/')" 6x6x6
  assert_contains net.ini 'a window beyond the image'
}

test_a_flattened_map_gets_a_section_only_where_its_shape_matters() {
  copy_cases
  local softmax='layer { name: "prob" type: "Softmax" bottom: "flat" top: "prob" }'
  assert_equal "$(shape_of prob "/\"Flatten\"/a $softmax")" 64x1x1
  assert_equal "$(shape_of prob "20s/kernel_size.*pad: 1/global_pooling: true/; /\"Flatten\"/a $softmax")" 4x1x1
  assert_lacks net.ini reshape
}

test_an_import_shuffles_a_database_that_is_sorted_by_class() {
  local colours=('220,30,30' '30,220,30' '30,30,220') class file
  for class in 0 1 2; do
    "$TOOLS/make_images" 40 4x4 "${colours[class]}" "$class/" png
    for file in "$class"/*; do echo "$file $class"; done
  done >list
  succeeds "$CTRAIN" pack list -o db
  cat >solver <<'END'
base_lr: 0.3 lr_policy: "fixed" max_iter: 30 weight_decay: 1
net_param {
  layer { type: "Data" top: "data" top: "label" data_param { source: "db" backend: LMDB batch_size: 8 }
          transform_param { mean_value: 90 scale: 0.005 } }
  layer { name: "fc" type: "InnerProduct" bottom: "data" top: "fc" inner_product_param { num_output: 3 } }
  layer { name: "xent" type: "SoftmaxWithLoss" bottom: "fc" bottom: "label" }
  layer { name: "hits" type: "Accuracy" bottom: "fc" bottom: "label" }
}
END
  succeeds "$CTRAIN" import solver -o net.ini
  assert_lacks net.ini shuffle
  succeeds "$CTRAIN" -c net.ini -o run --deterministic --set train.seed=1
  assert_json run/metrics.jsonl 'last.hits == 1'
}

test_of_several_tests_the_one_on_other_data_is_kept() {
  copy_cases
  sed '3s/test_iter: 1/& test_iter: 2 test_state { stage: "on-train" } test_state { stage: "on-test" }/
    6s/phase: TRAIN }/& include { stage: "on-train" }/; 8s/phase: TEST/stage: "on-test"/; 8s/"images"/"held-out"/' \
    windows.prototxt >solver
  succeeds "$CTRAIN" import solver -o net.ini
  assert_contains net.ini 'test = held-out' 'test_batch_size = 24' 'keeps number 2'
  sed 's/^net:.*/& test_net: "old_syntax.net" test_net: "other.net"/' old_syntax.prototxt >solver
  sed '3,4s/source: "[a-z]*"/source: "held-out"/' old_syntax.net >other.net
  succeeds "$CTRAIN" import solver -o other.ini
  assert_contains other.ini 'test = held-out'
}

test_a_net_written_for_fine_tuning_needs_its_weights() {
  copy_cases
  succeeds "$CTRAIN" import branches.prototxt -o frozen.ini
  fails_with 2 '[a/1x1]' "$CTRAIN" -c frozen.ini -o run
  sed '2s/^/weights: "windows.end.caffemodel" /' windows.prototxt >solver
  succeeds "$CTRAIN" import solver -o net.ini
  fails_with 2 --weights "$CTRAIN" -c net.ini -o run
  succeeds "$CTRAIN" -c net.ini -o run -w windows.end.caffemodel --deterministic
}

test_a_deploy_net_does_not_predict_without_its_mean() {
  copy_cases
  { echo 'input: "data" input_dim: [1, 3, 12, 12]' && sed -n '9,23p' windows.prototxt; } >deploy
  succeeds "$CTRAIN" import deploy -o net.ini
  "$TOOLS/make_images" 1 12x12 220,30,30 photo png
  fails_with 2 'has no `mean`' "$CTRAIN" predict -c net.ini -w windows.end.caffemodel photo*
  succeeds "$CTRAIN" predict -c net.ini -w windows.end.caffemodel --set data.mean=0 photo*
}

test_import_says_what_another_file_is() {
  copy_cases
  tiny_config >net.ini
  gzip -k windows.prototxt
  fails_with 2 'IDX' "$CTRAIN" import train-images
  fails_with 2 'config' "$CTRAIN" import net.ini
  fails_with 2 'mean' "$CTRAIN" import mean.binaryproto
  fails_with 2 'gzipped' "$CTRAIN" import windows.prototxt.gz
  fails_with 2 'LMDB' "$CTRAIN" import images
  assert_contains stderr 'not a prototxt'
}

test_import_finds_files_from_caffes_root_and_needs_no_database() {
  local model="my caffe/models/small"
  mkdir -p "$model" elsewhere
  sed -n '/^net_param/,$p' "$ROOT/test/fixtures/caffe/windows.prototxt" | sed '1d; $d' >"$model/net.prototxt"
  printf '\xef\xbb\xbfnet: "models/small/net.prototxt"\r\nbase_lr: 1e-2f # a comment\r\nsolver_mode: GPU' \
    >"$model/solver.prototxt"
  succeeds "$CTRAIN" import "$model/solver.prototxt" -o elsewhere/net.ini
  assert_contains elsewhere/net.ini "$PWD/my caffe/images" "momentum = 0" solver_mode
  succeeds "$CTRAIN" check -c elsewhere/net.ini --no-data --set data.shape=3x12x12
  cp -r "$ROOT"/test/fixtures/caffe/{images,mean.binaryproto} "my caffe"
  succeeds "$CTRAIN" -c elsewhere/net.ini -o run --steps 1
  fails_with 2 "replace the input" "$CTRAIN" import "$model/net.prototxt" -o "$model/net.prototxt"
}

test_separate_train_and_test_nets_become_one() {
  copy_cases
  sed '3,4d; /ACCURACY/d' old_syntax.net >train.net
  sed '1,2d' old_syntax.net >test.net
  sed 's/^net:.*/train_net: "train.net" test_net: "test.net"/' old_syntax.prototxt >solver.prototxt
  train_like_caffe solver.prototxt old_syntax
  assert_near "$(loss_error old_syntax test)" 0 1e-4
  assert_json run/metrics.jsonl '.[-1] | has("accuracy")'
  sed -i 's/num_output: 9/num_output: 8/' test.net
  fails_with 2 "differs from its training form" "$CTRAIN" import solver.prototxt
}

test_every_model_that_caffe_ships_imports() {
  local models=$SHARED_DATA/caffe-models file shape parameters
  [ -d "$models" ] || skip "needs Caffe's model files in $models"
  while read -r file shape parameters; do
    succeeds "$CTRAIN" import "$models/$file.prototxt" -o net.ini
    succeeds "$CTRAIN" check -c net.ini --no-data --deterministic --batch-size 1 --set "data.shape=$shape"
    tr -d , <stdout >plain
    assert_contains plain "$parameters"
  done <<'END'
examples/mnist/lenet_solver 1x28x28 431080
examples/mnist/lenet_train_test 1x28x28 431080
examples/cifar10/cifar10_quick_solver 3x32x32 145578
examples/cifar10/cifar10_quick_train_test 3x32x32 145578
models/bvlc_reference_caffenet/solver 3x227x227 60965224
models/bvlc_reference_caffenet/train_val 3x227x227 60965224
models/bvlc_reference_caffenet/deploy 3x227x227 60965224
models/bvlc_googlenet/quick_solver 3x224x224 13378280
models/bvlc_googlenet/train_val 3x224x224 13378280
END
}

test_a_dense_layer_is_not_compared_with_colour_images_in_another_order() {
  copy_cases
  sed 's/"grey"/"images"/; s/num_output: 144/num_output: 432/' regression.prototxt >colour
  succeeds "$CTRAIN" import colour -o net.ini
  fails_with 2 3x12x12 "$CTRAIN" -c net.ini -o run
}
