# shellcheck shell=bash disable=SC2016
# `ctrain import` of ONNX models. scripts/peer/imports.py recorded the fixtures with ONNX Runtime and PyTorch.

MODELS=$ROOT/test/fixtures/import

# import_fed MODEL [FLAGS...]: net.ini and net.safetensors, and fed.ini, which has the same layers and three records.
import_fed() {
  local shape
  succeeds "$CTRAIN" import "$@" -o net.ini
  shape=$(awk '$1 == "shape" { print $3; exit }' net.ini)
  make_idx x 3 "$shape" 3 1
  {
    printf '%s\n' '[train]' 'batch_size = 3' 'steps = 1' 'learning_rate = 0.05' 'momentum = 0' '[data]' 'format = idx' \
      "shape = $shape" 'mean = 128' 'std = 64' 'shuffle = false' {train,test}' = x-images' {train,test}'_labels = x-labels'
    awk '/^\[/ { keep = $0 != "[train]" && $0 != "[data]" } keep' net.ini
  } >fed.ini
}

# outputs_of CONFIG WEIGHTS: a JSON array of what the model gives for each record.
outputs_of() {
  local last softmax=false
  last=$(awk '$0 == "[objective]" { print last } /^\[/ { last = substr($0, 2, length($0) - 2) }' "$1")
  ! grep -q 'last softmax' net.ini || softmax=true
  "$TOOLS/print_outputs" "$last" test -c "$1" -w "$2" --device cpu --deterministic --quiet |
    quick_jq -sc --argjson softmax $softmax 'map(.[] | if $softmax then map(exp) | add as $sum | map(. / $sum) else . end) | flatten'
}

# assert_close ARRAY ARRAY SHARE: no difference is over that share of the largest value.
assert_close() {
  quick_jq -n "[$1, $2]" >both.json
  assert_json both.json ".[0] | (.[0] | length > 0) and (.[0] | length) == (.[1] | length) and
    (transpose | map(.[0] - .[1] | fabs) | max) <= $3 * (.[1] | map(fabs) | max + 1e-3)"
}

recorded() { awk -v name="$2" '$1 == name { $1 = ""; print }' "$MODELS/$1.txt" | quick_jq -sc .; }

assert_runtime_outputs() {
  import_fed "$MODELS/$1.onnx" "${@:3}"
  assert_close "$(outputs_of fed.ini net.safetensors)" "$(recorded outputs "$1")" "${2:-1e-4}"
}

tensor_names() { head -c $((8 + $(header_bytes "$1"))) "$1" | tail -c +9 | quick_jq -r 'keys[] | select(test("^(__metadata__$|optimizer\\.)") | not)'; }
types_of() { awk '$1 == "type" || $1 == "activation" { printf "%s ", $3 }' net.ini; }

test_each_of_pytorchs_exports_gives_onnx_runtimes_outputs_from_the_same_layers() {
  local name layers='avg_pool conv silu conv hard_sigmoid mul conv layer_norm conv gelu conv scale add slice slice conv '
  layers+='group_norm prelu scale concat channel_shuffle avg_pool relu6 avg_pool dense softmax_loss accuracy '
  for name in script opset-11 unoptimised half; do
    assert_runtime_outputs $name "$([ $name = half ] && echo 1e-2 || echo 1e-4)"
    assert_equal "$(types_of)" "conv batch_norm hard_swish $layers"
    assert_equal "$(tensor_names net.safetensors)" "$(cat "$MODELS/names.txt")"
    assert_contains net.ini 'pad = 0, 0, 1, 1'
    assert_lacks net.ini folded
  done
  for name in dynamo free-size; do
    assert_runtime_outputs $name 1e-4 --shape 3x12x12
    assert_equal "$(types_of)" "conv hard_swish $layers"
    assert_contains net.ini '[blocks.1.fc1]' '[blocks.2.norm]' 'folded 1 batch norm'
    assert_contains stderr 'warning: The exporter folded' 'optimize=False' 'do_constant_folding=False'
  done
}

test_an_imported_net_takes_pytorchs_step() {
  local name
  for name in script opset-11 unoptimised standardised{,-dynamo,-unbiased} buffers{,-unoptimised}; do
    import_fed "$MODELS/$name.onnx"
    succeeds "$CTRAIN" -c fed.ini -w net.safetensors -o "$name" --device cpu --deterministic
    assert_close "$(outputs_of fed.ini "$name/last.safetensors")" "$(recorded trained "$name")" 1e-4
  done
}

test_an_imported_net_resumes_exports_and_imports_again() {
  local train=("$CTRAIN" -c fed.ini --steps 4 --device cpu --deterministic) trained layers
  import_fed "$MODELS/script.onnx"
  layers=$(types_of)
  succeeds "${train[@]}" -w net.safetensors -o whole
  succeeds "${train[@]}" -w net.safetensors -o parts --stop-at 2
  succeeds "${train[@]}" -o parts --resume
  assert_same <(tensor_bytes whole/last.safetensors) <(tensor_bytes parts/last.safetensors)
  trained=$(outputs_of fed.ini parts/last.safetensors)
  succeeds "$CTRAIN" export -w parts/last.safetensors -o trained.onnx
  import_fed trained.onnx
  assert_contains net.ini 'mean = 0'
  assert_equal "$(types_of)" "scale scale $layers"
  assert_equal "$(tensor_names net.safetensors | grep -v '^model.data')" "$(cat "$MODELS/names.txt")"
  sed -i '/^mean = 128/d; /^std = 64/d' fed.ini
  assert_close "$(outputs_of fed.ini net.safetensors)" "$trained" 1e-4
}

test_standardised_weights_survive_an_export() {
  local outputs layers
  import_fed "$MODELS/standardised.onnx"
  outputs=$(outputs_of fed.ini net.safetensors)
  layers=$(grep -e ^standardize -e ^gain_factor net.ini)
  succeeds "$CTRAIN" export -c fed.ini -w net.safetensors -o again.onnx
  fails_with 2 "0.weight has no place" "$CTRAIN" export -c fed.ini -w net.safetensors -o net.caffemodel
  import_fed again.onnx --force
  assert_equal "$(grep -e ^standardize -e ^gain_factor net.ini)" "$layers"
  sed -i '/^mean = 128/d; /^std = 64/d' fed.ini
  assert_close "$(outputs_of fed.ini net.safetensors)" "$outputs" 1e-4
  fails_with 2 'a filter has one weight' "$CTRAIN" check -c fed.ini --set 0.groups=3 --set 0.kernel=1
}

test_the_config_trains_on_a_folder_as_it_is() {
  local class
  for class in 0 1 2 3; do
    mkdir -p photos/$class
    "$TOOLS/make_images" 10 16x20 $((60 * class)),50,100 photos/$class/ png
  done
  succeeds "$CTRAIN" import "$MODELS/script.onnx" -o net.ini
  assert_contains net.ini 'ctrain -c net.ini -w net.safetensors' 'change `units` of [head]'
  succeeds "$CTRAIN" -c net.ini -w net.safetensors --data photos -o run --device cpu --deterministic
  assert_contains stderr '0 fresh, 0 unused'
}

# By NumPy, the mean |weight| of the learnt filters is 0.1039, or 0.1086 with the constant blur filter.
test_the_learning_rate_follows_the_size_of_the_learnt_weights() {
  succeeds "$CTRAIN" import "$MODELS/buffers.onnx" -o net.ini
  assert_contains net.ini 'learning_rate = 0.0013 '
  succeeds "$CTRAIN" import "$MODELS/buffers.onnx"
  assert_contains stdout 'learning_rate = 0.0013 '
}

test_other_exporters_habits_are_understood() {
  assert_runtime_outputs channels-last
  assert_equal "$(types_of)" 'scale conv max_pool scale dense softmax_loss accuracy '
  assert_contains net.ini 'shape = 3x12x12' '[model.conv]' '[model.pool]' 'pad = 0, 0, 1, 1' 'last softmax'
  assert_runtime_outputs constant-nodes
  assert_equal "$(types_of)" 'conv hard_swish scale hard_sigmoid max_pool dense softmax_loss accuracy '
  assert_equal "$(tensor_names net.safetensors | xargs)" 'conv1.bias conv1.weight fc_0.bias fc_0.weight'
  assert_lacks net.ini lr_mult
  assert_runtime_outputs rare
  assert_contains net.ini 'shape = 6x4x3'
}

test_random_graphs_give_onnx_runtimes_outputs() {
  local model count=0
  for model in "$MODELS"/random-*.onnx; do
    assert_runtime_outputs "$(basename "$model" .onnx)"
    count=$((count + 1))
  done
  assert_equal $count 30
}

test_names_stay_text_and_equal_tensors_become_separate() {
  cp "$MODELS/names.onnx" $'odd\n[x] ;.onnx'
  import_fed $'odd\n[x] ;.onnx'
  assert_close "$(outputs_of fed.ini net.safetensors)" "$(recorded outputs names)" 1e-4
  assert_equal "$(grep -c '^\[' net.ini)" $((2 + 2 * 12 + 3))
  assert_equal "$(tensor_names net.safetensors | wc -l)" 24
  assert_contains net.ini '[a___train__steps___0____x__y]' '[model.train]' '[é_名__]'
  assert_lacks net.ini 'steps = 0 ' '$'
}

test_a_free_size_is_a_guess_unless_it_is_given() {
  succeeds "$CTRAIN" import "$MODELS/free-size.onnx" -o net.ini
  assert_contains net.ini 'shape = 3x224x224' 'mean = 123.675'
  assert_contains stderr --shape "ImageNet's"
  succeeds "$CTRAIN" import "$MODELS/free-size.onnx" -o net.ini --shape 3x20x30
  assert_contains net.ini 'shape = 3x20x30'
  assert_lacks net.ini guess
  fails_with 2 'which --shape gives' "$CTRAIN" import "$MODELS/channels-last.onnx" --shape 3x20x20
  fails_with 2 'only for an ONNX model' "$CTRAIN" import "$ROOT/test/fixtures/caffe/windows.prototxt" --shape 3x9x9
}

# refused MODEL TEXT...: quickly, in little memory, and leaving no file.
refused() {
  mkdir -p out
  if is_sanitized; then
    exits_with 2 "$CTRAIN" import "$1" -o out/net.ini
  else
    exits_with 2 prlimit --cpu=3 --data=$((200 << 20)) "$CTRAIN" import "$1" -o out/net.ini
  fi
  assert_contains stderr "$1" "${@:2}"
  assert_equal "$(wc -l <stderr)$(ls -A out)" 1
}

test_all_lacking_operators_are_named_in_one_message() {
  refused "$MODELS/faulty/lacking.onnx" 'Sin at "first", "second"; Floor at "third"; org.other.Relu at "fourth"'
  assert_lacks stderr Cos
  refused "$MODELS/faulty/erf.onnx" 'lacks this operator: Erf at "alone"'
  refused "$MODELS/faulty/branch.onnx" 'lacks this operator: If' 'for one size of input'
}

test_faulty_models_are_refused_with_the_cause() {
  refused "$MODELS/faulty/two-inputs.onnx" 'more than one input, "x" and "z"'
  refused "$MODELS/faulty/circle.onnx" 'reads "y", which nothing before it gives'
  refused "$MODELS/faulty/mixing.onnx" 'Transpose at node "swap": mixes the samples'
  refused "$MODELS/faulty/nan.onnx" '"k" holds an infinity or a NaN'
  refused "$MODELS/faulty/other-statistics.onnx" 'normalises a constant'
  refused "$MODELS/faulty/one-term.onnx" 'Add at' input
  refused "$MODELS/faulty/no-window.onnx" 'lacks its `kernel_shape`'
  refused "$MODELS/faulty/padding.onnx" '`auto_pad` is "SAME"'
  refused "$MODELS/faulty/attributes.onnx" 'over 256 attributes'
  refused "$MODELS/faulty/bomb.onnx" 'far more values than its file holds'
  refused "$MODELS/faulty/hollow.onnx" 'does not hold the values of its shape [20000000, 3, 3, 3]'
}

test_cut_huge_and_other_files_are_refused_at_once() {
  local size cut
  size=$(stat -c %s "$MODELS/script.onnx")
  for cut in 5 40 $((size / 2)) $((size - 4)) $((size - 1)); do
    head -c $cut "$MODELS/script.onnx" >cut.onnx
    refused cut.onnx 'cut short'
  done
  cp "$MODELS/script.onnx" huge.onnx
  truncate -s 3G huge.onnx
  refused huge.onnx 'over 2 GiB'
  truncate -s 1900M huge.onnx
  refused huge.onnx damaged
  # A version, an operator set, and a graph of 2^30 zeros; then one of 2^23 empty nodes.
  printf '\x08\x07\x42\x02\x10\x0d\x3a\x80\x80\x80\x80\x04' >hollow.onnx
  truncate -s $((12 + (1 << 30))) hollow.onnx
  refused hollow.onnx 'damaged near byte 13'
  { printf '\x08\x07\x42\x02\x10\x0d\x3a\x80\x80\x80\x08' && head -c $((1 << 24)) < <(yes | tr 'y\n' '\n\0'); } >many.onnx
  refused many.onnx 'over 100000 nodes'
  gzip <"$MODELS/script.onnx" >packed.onnx
  refused packed.onnx gzip
  echo '<!DOCTYPE html><html></html>' >page.onnx
  refused page.onnx 'a web page'
  : >empty.onnx
  refused empty.onnx 'an empty file'
  refused missing.onnx 'No such file'
  fails_with 2 'ctrain import' "$CTRAIN" predict -w "$MODELS/script.onnx" x.png
}

test_a_second_file_is_read_only_from_the_models_folder() {
  mkdir model blobs
  head -c 48 /dev/zero >secret
  cp "$MODELS"/faulty/{above,absolute}.onnx "$MODELS/dynamo.onnx" model
  refused model/above.onnx '"../secret", outside the model'
  refused model/absolute.onnx 'outside the model'
  refused model/dynamo.onnx 'second file, "dynamo.data": No such file'
  ln -s "$MODELS/dynamo.data" model
  refused model/dynamo.onnx 'outside the model'
  rm model/dynamo.data
  mkfifo model/dynamo.data
  refused model/dynamo.onnx 'Not an ordinary file'
  rm model/dynamo.data
  head -c 1000 "$MODELS/dynamo.data" >model/dynamo.data
  refused model/dynamo.onnx 'ends at 1000 bytes'
  # A model hub's cache keeps both files under other names, and links to them.
  cp "$MODELS/dynamo.onnx" blobs/1
  cp "$MODELS/dynamo.data" blobs/2
  ln -sf ../blobs/1 model/dynamo.onnx
  ln -sf ../blobs/2 model/dynamo.data
  succeeds "$CTRAIN" import model/dynamo.onnx -o net.ini
  fails_with 2 "replace the model's own weights" "$CTRAIN" import model/dynamo.onnx -o model/dynamo.data --force
  assert_same blobs/2 "$MODELS/dynamo.data"
}

test_neither_output_replaces_what_is_not_its_own() {
  cp "$MODELS/script.onnx" .
  echo mine >net.safetensors
  fails_with 2 'net.safetensors: exists' "$CTRAIN" import script.onnx -o net.ini
  assert_equal "$(cat net.safetensors; ls net.*)" $'mine\nnet.safetensors'
  import_fed script.onnx --force
  cp net.safetensors before
  echo '; edited' >>net.ini
  fails_with 2 'net.ini: exists, and was edited' "$CTRAIN" import "$MODELS/dynamo.onnx" -o net.ini
  assert_same net.safetensors before
  succeeds "$CTRAIN" -c fed.ini -w net.safetensors -o run --device cpu --deterministic
  fails_with 2 'is a checkpoint' "$CTRAIN" import script.onnx -o run/last.ini --force
  fails_with 2 'would replace the input' "$CTRAIN" import script.onnx -o script.onnx --force
  succeeds "$CTRAIN" import script.onnx
  assert_contains stdout '[blocks.1.gamma]'
  assert_contains stderr 'weights were not written'
}
