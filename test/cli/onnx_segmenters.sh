# shellcheck shell=bash disable=SC2016
# Segmenters through ONNX. scripts/peer/imports.py and exports.py recorded the fixtures with PyTorch and ONNX Runtime.

MODELS=$ROOT/test/fixtures/import/segmenters
FIXTURE=$ROOT/test/fixtures/onnx/segmenter

# scores_of CONFIG WEIGHTS SHAPE [DATA_LINE...]: a JSON array of the last layer's values for three records of that shape.
scores_of() {
  make_idx x 3 "$3" 3 1
  {
    printf '%s\n' '[train]' 'batch_size = 3' '[data]' 'format = idx' 'test = x-images' 'test_labels = x-labels' "${@:4}"
    awk '/^\[objective\]/ { exit } /^\[/ { keep = $0 != "[train]" && $0 != "[data]" } keep' "$1"
  } >fed.ini
  local last
  last=$(grep '^\[' fed.ini | tail -n 1 | tr -d '[]')
  printf '%s\n' '[objective]' 'type = softmax_loss' >>fed.ini
  "$TOOLS/print_outputs" "$last" test -c fed.ini -w "$2" --device cpu --deterministic --quiet | jq -sc 'map(.[]) | flatten'
}

assert_close() {
  jq -n "[$1, $2]" >both.json
  assert_json both.json '.[0] | (.[0] | length > 0) and (.[0] | length) == (.[1] | length) and
    (transpose | map(.[0] - .[1] | fabs) | max) < 1e-4'
}

# assert_recorded MODEL RECORD [FILTER]: the import gives those outputs, for images of another size than the model's.
assert_recorded() {
  succeeds "$CTRAIN" import "$MODELS/$1.onnx" -o net.ini
  assert_close "$(scores_of net.ini net.safetensors 3x8x4 'mean = 128' 'std = 64' | jq -c "${3:-.}")" \
    "$(awk -v name="$2" '$1 == name { $1 = ""; print }' "$MODELS/outputs.txt" | jq -sc .)"
  assert_contains net.ini 'label_kind = mask'
  assert_lacks net.ini 'made for this'
}

types_of() { awk '$1 == "type" { printf "%s ", $3 }' net.ini; }
sizes_of() { grep -E '^(factor|size) = ' net.ini | xargs; }

test_pytorchs_segmenters_give_its_outputs_at_another_size() {
  local name
  for name in script dynamo; do
    assert_recorded $name pytorch
    assert_equal "$(sizes_of)" 'factor = 2 factor = 2 size = stem factor = 2'
  done
  assert_recorded free-size pytorch
  assert_equal "$(sizes_of)" 'factor = 2 factor = 2 size = stem size = data'
}

test_a_segmenter_with_channels_last_needs_no_reshape() {
  # The softmax of two classes, in records of 64 values.
  assert_recorded keras keras '[range(length) as $i | 1 / (1 + (.[$i + (if $i % 64 < 32 then 32 else -32 end)] - .[$i] | exp))]'
  assert_equal "$(types_of)" 'conv conv_transpose upsample upsample avg_pool upsample concat conv softmax_loss accuracy iou '
  assert_equal "$(sizes_of)" 'factor = 2x1 factor = 1x2 size = data'
}

test_one_channel_gets_a_sigmoid_loss() {
  assert_recorded early early 'map(1 / (1 + (-. | exp)))'
  assert_equal "$(types_of)" 'conv upsample conv_transpose sigmoid_loss accuracy iou '
}

test_a_resizing_that_ctrain_lacks_is_named() {
  fails_with 2 'Resize at node "up": ctrain lacks the `mode` "cubic"' "$CTRAIN" import "$MODELS/cubic.onnx"
  fails_with 2 'the mode linear with asymmetric' "$CTRAIN" import "$MODELS/asymmetric.onnx"
  fails_with 2 'operator set 11 or later' "$CTRAIN" import "$MODELS/early-linear.onnx"
  fails_with 2 'nearest with half_pixel and round_prefer_floor' "$CTRAIN" import "$MODELS/rounding.onnx"
  fails_with 2 "only an image's height and width" "$CTRAIN" import "$MODELS/channels.onnx"
  fails_with 2 '`antialias`' "$CTRAIN" import "$MODELS/antialias.onnx"
}

test_an_imported_segmenter_trains_on_folders_and_exports_without_them() {
  "$TOOLS/make_masks" set 10 16x20 colour=true
  succeeds "$CTRAIN" import "$MODELS/script.onnx" -o net.ini
  assert_contains net.ini '--data IMAGES --set data.train_labels=MASKS --set data.test_share=0.1' 'change `filters` of [head]'
  succeeds "$CTRAIN" -c net.ini -w net.safetensors --data set/images --set data.train_labels=set/masks \
    --set data.test_share=0.1 -o run --steps 2 --device cpu --deterministic
  assert_contains stderr '0 fresh, 0 unused' iou
  rm -r set
  succeeds "$CTRAIN" export -w run/last.safetensors -o net.onnx
  assert_contains net.onnx $'size_multiple\x12\x034x4' 'the class with the highest score'
  assert_lacks net.onnx $'crop\x12'
}

test_a_segmenters_export_is_the_file_that_onnx_runtime_ran_and_imports_again() {
  succeeds "$CTRAIN" export -c "$FIXTURE.ini" -w "$FIXTURE.safetensors" -o net.onnx
  assert_same net.onnx "$FIXTURE.onnx"
  succeeds "$CTRAIN" import net.onnx -o net.ini
  assert_contains net.ini 'shape = 3x12x16'
  assert_close "$(scores_of net.ini net.safetensors 3x7x27)" \
    "$(scores_of "$FIXTURE.ini" "$FIXTURE.safetensors" 3x7x27 'mean = 128' 'std = 64')"
}

# export_with LINE...: a segmenter for 3x9x12 images, which has these lines between a pool and its loss.
export_with() {
  printf '%s\n' '[train]' 'batch_size = 1' '[data]' 'format = idx' 'shape = 3x9x12' 'label_kind = mask' \
    '[stem]' 'type = conv' 'filters = 4' 'kernel = 3' 'pad = 1' 'bias = false' '[pool]' 'type = max_pool' 'kernel = 2' \
    '[up]' "$@" '[objective]' 'type = softmax_loss' >net.ini
  succeeds "$CTRAIN" export -c net.ini -w "$FIXTURE.safetensors" -o net.onnx
}

test_an_export_says_which_sizes_it_takes() {
  export_with 'type = upsample' 'size = data'
  assert_contains net.onnx height $'size_multiple\x12\x031x1'
  assert_lacks net.onnx size_remainder
  export_with 'type = upsample' 'factor = 2' '[row]' 'type = pad' 'pad = 0, 0, 1, 0'
  assert_contains net.onnx height $'size_multiple\x12\x032x2' $'size_remainder\x12\x031x0'
  export_with 'type = upsample' 'size = 9x12'
  assert_contains stderr 'suits only images of 9x12'
  assert_lacks net.onnx size_multiple
  export_with 'type = reshape' 'shape = 4x6x4' '[back]' 'type = upsample' 'size = data'
  assert_contains stderr 'suits only images of 9x12'
}
