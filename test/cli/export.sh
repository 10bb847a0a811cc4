# shellcheck shell=bash
# `ctrain export` to ONNX, and the shipped configs. scripts/peer/exports.py recorded the fixtures with ONNX Runtime.

FIXTURE=$ROOT/test/fixtures/onnx
EVERY_LAYER=(-c "$FIXTURE/every_layer.ini" -w "$FIXTURE/weights.safetensors"
  --data x-images --test-data x-images --set data.train_labels=x-labels --set data.test_labels=x-labels)

test_the_export_is_the_file_that_onnx_runtime_ran() {
  make_idx x 3 3x12x12 3 1
  succeeds "$CTRAIN" export "${EVERY_LAYER[@]}" -o net.onnx
  assert_same net.onnx "$FIXTURE/every_layer.onnx"
  "$TOOLS/print_outputs" logits,probabilities,pixels test --device cpu --deterministic "${EVERY_LAYER[@]}" >own.json
  jq -s --slurpfile runtime "$FIXTURE/outputs.json" '. as $own | $runtime[0] | to_entries[] | .key as $name |
    [.value, ($own | map(.[$name])) | flatten] | transpose | map(.[0] - .[1] | fabs) | max' own.json >errors.json
  assert_json errors.json 'length == 3 and max < 1e-4'
}

test_a_checkpoint_exports_without_its_data() {
  cp -r "$ROOT"/test/fixtures/caffe/{images,mean.binaryproto,windows.prototxt} .
  succeeds "$CTRAIN" import windows.prototxt -o net.ini
  succeeds "$CTRAIN" -c net.ini -o run --deterministic
  succeeds "$CTRAIN" export -w run/last.safetensors -o before.onnx
  rm -r images net.ini
  succeeds "$CTRAIN" export -w run/last.safetensors -o after.onnx
  assert_same before.onnx after.onnx
  assert_contains after.onnx $'channel_order\x12\x03bgr'
  rm mean.binaryproto
  fails_with 2 mean.binaryproto "$CTRAIN" export -w run/last.safetensors -o after.onnx
  succeeds "$CTRAIN" export -w run/last.safetensors -o net.caffemodel
}

test_a_refused_export_loses_nothing() {
  tiny_config >net.ini
  succeeds "$CTRAIN" -c net.ini -o run --steps 1 --deterministic
  cp run/last.safetensors kept
  echo earlier >net.onnx
  fails_with 2 "replace the input" "$CTRAIN" export -w run/last.safetensors --format onnx -o run/step-00000001.safetensors
  fails_with 2 "--format" "$CTRAIN" export -w run/last.safetensors -o net.bin
  fails_with 2 "no averaged weights" "$CTRAIN" export -w run/last.safetensors --average -o net.onnx
  fails_with 2 "lacks" "$CTRAIN" export -w run/last.safetensors --set fc1.units=4 -o net.onnx
  fails_with 2 "no Leela Zero net" "$CTRAIN" export -w run/last.safetensors --format leelaz -o net.onnx
  fails_with 2 "missing/net.onnx" "$CTRAIN" export -w run/last.safetensors -o missing/net.onnx
  assert_same run/last.safetensors kept
  assert_equal "$(cat net.onnx)" earlier
}

test_every_shipped_config_passes_check() {
  local config
  for config in "$ROOT"/configs/*.ini; do
    succeeds "$CTRAIN" check -c "$config" --no-data --device cpu --deterministic --batch-size 8 --quiet
    ! grep -v 'one micro-batch at a time' stderr || fail "$config gives a warning"
  done
}
