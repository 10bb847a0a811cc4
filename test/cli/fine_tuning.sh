# shellcheck shell=bash
# The keys `weights` and `freeze`, and `units = classes`.
# shellcheck source=test/support/runs.sh
source "$ROOT/test/support/runs.sh"

add_to_train() { sed -i "/^\[train\]/a $1" "${2:-net.ini}"; }
assert_same_tensors() { cmp <(tensor_bytes "$1/last.safetensors") <(tensor_bytes "$2/last.safetensors"); }

pretrain() {
  stateful_net
  succeeds train first
  cp -L first/last.safetensors start.safetensors
}

test_the_weights_key_is_the_flag() {
  pretrain
  succeeds train flag -w start.safetensors
  succeeds train set --set train.weights=start.safetensors
  assert_same_tensors flag set
  add_to_train 'weights = start.safetensors'
  mkdir elsewhere
  echo 'include = ../net.ini' >elsewhere/net.ini
  (cd elsewhere && succeeds train ../key)
  assert_same_tensors flag key
  assert_contains key/config.ini "start.safetensors"

  succeeds train removed --set train.weights=
  assert_same_tensors first removed
  succeeds train overridden -w flag/last.safetensors
  assert_contains overridden/config.ini "weights = $PWD/flag/last.safetensors"
  fails_with 2 'no weights to test' "$CTRAIN" test -c net.ini
  rm start.safetensors
  succeeds "$CTRAIN" export -w first/last.safetensors -o start.safetensors
  fails_with 2 'would replace the input' "$CTRAIN" export -w key/last.safetensors -o start.safetensors --force
}

test_a_resume_does_not_need_the_weights() {
  pretrain
  add_to_train 'weights = start.safetensors'
  succeeds train whole
  succeeds train parts --stop-at 15
  rm start.safetensors
  succeeds train parts --resume
  assert_same_run whole parts
  fails_with 2 "net.ini:2: [train] the \`weights\`" train again
}

test_freeze_stops_weights_and_statistics() {
  local value tensor
  pretrain
  succeeds train keys -w start.safetensors --set conv1.lr_mult=0 --set conv1.frozen=true
  for value in conv1 'up to pool1' 'Up to  conv1' 'c*1' 'c???1' 'conv[12], drop,'; do
    rm -rf frozen
    succeeds train frozen -w start.safetensors --set "train.freeze=$value"
    assert_same_tensors keys frozen
  done
  for tensor in conv1.weight conv1.bn.weight conv1.bn.bias conv1.bn.running_mean conv1.bn.running_var; do
    diff <(floats start.safetensors $tensor) <(floats frozen/last.safetensors $tensor)
  done
  [ "$(floats start.safetensors fc1.weight)" != "$(floats frozen/last.safetensors fc1.weight)" ] || fail 'fc1 did not learn'

  succeeds train norms -w start.safetensors --set 'train.freeze=*.bn'
  diff <(floats start.safetensors conv1.bn.running_var) <(floats norms/last.safetensors conv1.bn.running_var)
  [ "$(floats start.safetensors conv1.weight)" != "$(floats norms/last.safetensors conv1.weight)" ] || fail 'conv1 did not learn'
}

test_mistakes_with_freeze_are_named() {
  pretrain
  fails_with 2 "did you mean \`conv1\`" train bad -w start.safetensors --set train.freeze=con1
  fails_with 2 'names no layer' train bad -w start.safetensors --set 'train.freeze=conv1 fc1'
  fails_with 2 'nothing would learn' train bad -w start.safetensors --set 'train.freeze=*'
  fails_with 2 'would keep random values' train bad --set train.freeze=conv1
  succeeds train stopped -w start.safetensors --set train.freeze=conv1 --stop-at 5
  fails_with 2 "\`freeze\` was conv1 and is now fc1" train stopped --resume --set train.freeze=fc1
}

test_units_come_from_the_data() {
  stateful_net
  succeeds train number
  sed -i 's/^units = 3/units = classes/' net.ini
  succeeds train word --stop-at 15
  succeeds train word --resume
  assert_same_run number word
  succeeds "$CTRAIN" expand -c net.ini
  assert_contains stdout 'units = 3'
  fails_with 2 'needs labelled data' "$CTRAIN" check -c net.ini --no-data

  # A test set that lacks the last class does not shrink the net.
  make_idx two 10 1x8x8 2
  succeeds "$CTRAIN" test -c net.ini -w word/last.safetensors --data two-images --device cpu
  make_idx five 50 1x8x8 5
  succeeds train more -w word/last.safetensors --data five-images --test-data five-images
  assert_contains more/config.ini 'units = 5'
}

test_filters_come_from_the_data_in_a_block() {
  tiny_config | sed '/^\[fc1\]/,/^units/c [head]\ntype = block\n[head.scores]\ntype = conv\nkernel = 3\nfilters = classes\n[top]\ntype = head' >net.ini
  succeeds train run --stop-at 5
  succeeds train run --resume
  assert_contains run/config.ini 'filters = 3'
  succeeds "$CTRAIN" test -c net.ini -w run/last.safetensors --device cpu
}
