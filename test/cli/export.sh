# shellcheck shell=bash
# `ctrain export` to ONNX, and the shipped configs. scripts/peer/exports.py recorded the fixtures with ONNX Runtime.

FIXTURE=$ROOT/test/fixtures/onnx
EVERY_LAYER=(-c "$FIXTURE/every_layer.ini" -w "$FIXTURE/weights.safetensors"
  --data x-images --test-data x-images --set data.train_labels=x-labels --set data.test_labels=x-labels)

test_the_export_is_the_file_that_onnx_runtime_ran() {
  make_idx x 3 3x12x12 3 1
  succeeds "$CTRAIN" export "${EVERY_LAYER[@]}" -o net.onnx
  assert_same net.onnx "$FIXTURE/every_layer.onnx"
  "$TOOLS/print_outputs" "$(jq -r 'keys | join(",")' "$FIXTURE/outputs.json")" test --device cpu --deterministic "${EVERY_LAYER[@]}" >own.json
  jq -s --slurpfile runtime "$FIXTURE/outputs.json" '. as $own | $runtime[0] | to_entries[] | .key as $name |
    [.value, ($own | map(.[$name])) | flatten] | transpose | map(.[0] - .[1] | fabs) | max' own.json >errors.json
  assert_json errors.json 'length == 11 and max < 1e-4'
}

test_the_file_that_onnx_runtime_ran_has_every_type() {
  local type types
  # shellcheck disable=SC2016
  types=$("$TOOLS/print_layer_keys" | awk -F '`' '/^### `/ { name = $2; all[name] } /^Shared keys: Target/ { delete all[name] }
    END { for (name in all) print name }')
  [ -n "$types" ] || fail 'no types are listed'
  for type in $types; do
    grep -qxE "(type|activation) = $type" "$FIXTURE/every_layer.ini" ||
      fail "add $type to $FIXTURE/every_layer.ini, and run scripts/peer/exports.py onnx --nets --record"
  done
}

test_a_checkpoint_exports_without_its_data() {
  cp -r "$ROOT"/test/fixtures/caffe/{images,mean.binaryproto,windows.prototxt} .
  succeeds "$CTRAIN" import windows.prototxt -o net.ini
  succeeds "$CTRAIN" -c net.ini -o run --deterministic
  succeeds "$CTRAIN" export -w run/last.safetensors -o before.onnx
  rm -r images net.ini mean.binaryproto
  succeeds "$CTRAIN" export -w run/last.safetensors -o after.onnx
  assert_same before.onnx after.onnx
  assert_contains after.onnx $'channel_order\x12\x03bgr'
  succeeds "$CTRAIN" export -w run/last.safetensors -o net.caffemodel
}

test_a_refused_export_loses_nothing() {
  tiny_config >net.ini
  succeeds "$CTRAIN" -c net.ini -o run --steps 1 --deterministic
  cp run/last.safetensors kept
  succeeds "$CTRAIN" export -w run/last.safetensors -o net.onnx
  cp net.onnx earlier
  fails_with 2 "replace the input" "$CTRAIN" export -w run/last.safetensors --format onnx -o run/step-00000001.safetensors
  fails_with 2 "--format" "$CTRAIN" export -w run/last.safetensors -o net.bin
  fails_with 2 "no averaged weights" "$CTRAIN" export -w run/last.safetensors --average -o net.onnx
  fails_with 2 "lacks" "$CTRAIN" export -w run/last.safetensors --set fc1.units=4 -o net.onnx
  fails_with 2 "no Leela Zero net" "$CTRAIN" export -w run/last.safetensors --format leelaz -o net.onnx
  fails_with 2 "missing/net.onnx" "$CTRAIN" export -w run/last.safetensors -o missing/net.onnx
  assert_same run/last.safetensors kept
  assert_same net.onnx earlier
}

test_every_shipped_config_passes_check() {
  local config
  for config in "$ROOT"/configs/*.ini; do
    succeeds "$CTRAIN" check -c "$config" --no-data --device cpu --deterministic --batch-size 8 --quiet
    ! grep -v 'one micro-batch at a time' stderr || fail "$config gives a warning"
  done
}

test_a_command_replaces_only_its_own_unedited_file() {
  tiny_config >net.ini
  succeeds "$CTRAIN" -c net.ini -o run --steps 2 --set train.checkpoint_every=1 --deterministic
  cp -r run kept
  local export=("$CTRAIN" export -w run/last.safetensors --format onnx -o)
  fails_with 2 'is a checkpoint' "${export[@]}" run/step-00000001.safetensors --force
  fails_with 2 'replace the input' "${export[@]}" train-images --force
  fails_with 2 --force "${export[@]}" run/metrics.jsonl
  diff -r run kept
  succeeds "${export[@]}" net.onnx
  ln -s net.onnx link.onnx
  succeeds "$CTRAIN" export -w run/step-00000001.safetensors -o link.onnx
  [ -L link.onnx ]
  succeeds "${export[@]}" net.onnx
  cp net.onnx own.onnx
  echo >>net.onnx
  fails_with 2 'was edited' "${export[@]}" net.onnx
  succeeds "${export[@]}" net.onnx --force
  assert_same net.onnx own.onnx
}

test_an_import_spares_its_sources_and_an_edited_config() {
  cp -r "$ROOT"/test/fixtures/caffe/{images,grey,mean.binaryproto,old_syntax.net,old_syntax.prototxt} .
  local import=("$CTRAIN" import old_syntax.prototxt -o)
  exits_with 2 "${import[@]}" old_syntax.net --force
  assert_same old_syntax.net "$ROOT/test/fixtures/caffe/old_syntax.net"
  succeeds "${import[@]}" net.ini
  succeeds "${import[@]}" net.ini
  echo '; mine' >>net.ini
  fails_with 2 'was edited' "${import[@]}" net.ini
  assert_contains net.ini '; mine'
  succeeds "${import[@]}" net.ini --force
  assert_lacks net.ini '; mine'
}
