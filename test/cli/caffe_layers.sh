# shellcheck shell=bash
# Caffe's less common layers and those of its forks. The records were made by Caffe 1.0.
# shellcheck disable=SC2016 # backquotes are the messages' own
# shellcheck source=test/support/caffe.sh
. "$ROOT/test/support/caffe.sh"

test_slices_eltwise_power_and_elu_train_as_in_caffe() { matches_record elementwise; }
test_prelu_scale_and_bias_train_as_in_caffe() { matches_record per_channel; }
test_reshapes_and_slices_of_rows_train_as_in_caffe() { matches_record reshaping; }
test_the_forks_layers_train_as_their_equivalents_in_caffe() { matches_record forks forks.solver; }

test_an_elu_in_place_does_not_take_the_alpha_of_an_lrn() {
  copy_cases
  sed 's/top: "elu2"/top: "norm"/; s/bottom: "elu2"/bottom: "norm"/' elementwise.prototxt >solver
  train_like_caffe solver elementwise
  assert_near "$(loss_error elementwise train)" 0 1e-4
}

test_slopes_and_factors_with_other_fillers_train_from_weights_only() {
  copy_cases
  sed 's/value: 0.1/value: -0.1/; s/value: 0.8/type: "uniform"/; s/top: "gamma"/& scale_param { filler { type: "msra" } }/' \
    per_channel.prototxt >solver
  train_like_caffe solver per_channel
  assert_near "$(loss_error per_channel train)" 0 1e-4
  assert_equal "$(grep -c '^fresh = false' net.ini)" 3
  fails_with 2 'needs trained values' "$CTRAIN" -c net.ini -o new
}

# import_layers TEXT: a deploy net with an input of 4x6x8, as net.ini.
import_layers() {
  echo "input: \"data\" input_dim: [2, 4, 6, 8] $1" >deploy
  succeeds "$CTRAIN" import deploy
  mv stdout net.ini
}

test_the_old_syntax_gives_the_same_config() {
  local net='layer { name: "s" type: "Slice" bottom: "data" top: "a" top: "b" slice_param { slice_dim: 1 } }
    layer { name: "m" type: "Eltwise" bottom: "a" bottom: "b" top: "m" eltwise_param { operation: MAX } }
    layer { name: "f" type: "Flatten" bottom: "m" top: "f" }
    layer { name: "p" type: "Power" bottom: "f" top: "p" power_param { power: 2 } }'
  import_layers "$net"
  mv net.ini new.ini
  import_layers "$(sed -E 's/layer /layers /; s/type: "([A-Za-z]+)"/type: \U\1/' <<<"$net")"
  assert_contains deploy 'type: SLICE'
  assert_same net.ini new.ini
}

test_a_depthwise_convolution_has_a_filter_for_each_channel_whatever_it_says() {
  import_layers 'layer { name: "each" type: "ConvolutionDepthwise" bottom: "data" top: "each"
    convolution_param { num_output: 9 group: 1 kernel_size: 3 } }'
  assert_contains net.ini 'filters = 4' 'groups = 4'
}

test_all_unknown_layers_are_named_at_once() {
  refused 's/"Eltwise"/"Mix"/; s/"Power"/"Exp"/; s/"LRN"/"Mix"/' elementwise.prototxt \
    'Mix ("sum" on line 14, "product" on line 16, "max" on line 22 and 1 more)' \
    'Exp ("square" on line 24, "root" on line 25, "negate" on line 26)'
}

test_layers_that_would_compute_something_else_are_refused() {
  refused 's/axis: -3/axis: 0/' elementwise.prototxt bad:13: 'slices the batch'
  refused 's/axis: -3/axis: 2/' elementwise.prototxt bad:13: crop_size
  refused 's/axis: -3/axis: 4/' elementwise.prototxt bad:13: 'has 4 axes'
  refused 's/slice_point: 5/slice_point: 4/' elementwise.prototxt bad:13: 'cannot cut 7 into 3'
  refused 's/slice_point: 5/slice_point: 2/' elementwise.prototxt bad:11: 'past the one before'
  refused 's/slice_point: 5/slice_point: 11/' elementwise.prototxt bad:11: 'inside the axis'
  refused 's/slice_point: 5//' elementwise.prototxt bad:10: '3 tops'
  refused 's/operation: PROD/& coeff: [1, 2, 3]/' elementwise.prototxt bad:17: coeff
  refused 's/std: 0.1/std: 0.1 sparse: 7/' windows.prototxt bad:10: '6 outputs'
  refused 's/"xavier"/& sparse: 1/' elementwise.prototxt bad:8: gaussian
  refused 's/scale_param { axis: 0/scale_param { axis: 1/' per_channel.prototxt bad:23: 'axis: 0'
  refused 's/scale_param { axis: 0/& bias_term: true/' per_channel.prototxt bad:23: bias_term
  refused 's/num_axes: 0 bias/num_axes: 3 bias/' per_channel.prototxt bad:26: num_axes
  refused 's/propagate_down: true/propagate_down: false/' per_channel.prototxt bad:11: propagate_down
  refused 's/\[0, 2, -1, 4\]/[3, 2, -1, 4]/' reshaping.prototxt bad:12: together
  refused 's/\[0, 2, -1, 4\]/[0, 2, -1, 5]/' reshaping.prototxt bad:12: together
  refused 's/\[0, 2, -1, 4\]/[0, 2, 2, -1, 4]/' reshaping.prototxt bad:12: 'over four axes'
  refused 's/\[0, 2, -1, 4\]/[0, 2, -1]/' reshaping.prototxt bad:13: 'three axes'
  refused 's/flatten_param { axis: 2/flatten_param { axis: 0/' reshaping.prototxt bad:18: "after the batch's"
  refused 's/bottom: "excite" bottom: "each2"/bottom: "each2"/' forks.solver '3 of `bottom`'
}

test_the_order_of_colours_passes_through_scales_and_slopes() {
  make_pictures
  printf '%s\n' '[train]' batch_size=4 steps=6 learning_rate=0.05 \
    '[data]' format=folder train=pictures/list test=pictures/list mean=120 scale=0.01 \
    '[each]' type=scale factor=0.5,1,2 activation=prelu '[all]' type=scale shared=true '[slope]' type=prelu shared=true \
    '[half]' type=power factor=0.5 '[both]' type=max input=half,data '[edge]' type=pad pad=1 \
    '[conv]' type=conv filters=2 kernel=3 stride=3 '[fc]' type=dense units=4 '[xent]' type=softmax_loss >net.ini
  succeeds "$CTRAIN" -c net.ini -o run --deterministic
  succeeds "$CTRAIN" export -w run/last.safetensors -o net.caffemodel
  succeeds "$CTRAIN" test -c net.ini -w net.caffemodel --weights-order bgr --set data.channel_order=bgr --json \
    --deterministic
  assert_near "$(jq .loss stdout)" "$(jq -s '.[-1].loss' run/metrics.jsonl)" 1e-5
  sed -i 's/^type=pad$/type=slice/; s/^pad=1$/count=2/' net.ini
  succeeds "$CTRAIN" -c net.ini -o sliced --deterministic
  fails_with 2 '[edge] ties the net' "$CTRAIN" export -w sliced/last.safetensors -o sliced.caffemodel
}

test_constants_must_follow_the_order_of_colours() {
  make_pictures
  printf '%s\n' '[train]' batch_size=4 steps=2 learning_rate=0.05 \
    '[data]' format=folder train=pictures/list test=pictures/list mean=120 scale=0.01 \
    '[each]' type=scale learn=false factor=0.5,1,2 '[fc]' type=dense units=4 '[xent]' type=softmax_loss >net.ini
  succeeds "$CTRAIN" -c net.ini -o run --deterministic
  succeeds "$CTRAIN" export -w run/last.safetensors -o net.caffemodel
  local test=("$CTRAIN" test -c net.ini -w net.caffemodel --json --deterministic)
  fails_with 2 'in the order of `channel_order`' "${test[@]}" --set each.factor=2,1,0.5
  succeeds "${test[@]}"
  assert_near "$(jq .loss stdout)" "$(jq -s '.[-1].loss' run/metrics.jsonl)" 1e-5
  succeeds "${test[@]}" --set each.factor=2,1,0.5 --set data.channel_order=bgr
  assert_near "$(jq .loss stdout)" "$(jq -s '.[-1].loss' run/metrics.jsonl)" 1e-5
}
