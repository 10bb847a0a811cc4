# shellcheck shell=bash
# What `ctrain devices` shows, and what happens where a card cannot be used.
# shellcheck source=test/support/gpu.sh
. "$ROOT/test/support/gpu.sh"

test_devices_names_the_cpu_and_why_there_is_no_gpu() {
  export CUDA_VISIBLE_DEVICES=
  succeeds "$CTRAIN" devices --threads 1
  assert_contains stdout 'cpu: CPU (' '1 thread)' 'No GPU can be used: '
  succeeds "$CTRAIN" devices --json
  assert_json stdout '.[0] | .gpus == [] and .cpu.total_bytes > 0 and (.problem | length > 0)'
  fails_with 1 "$(jq -r .problem stdout)" "$CTRAIN" devices --self-test --device cuda
}

test_the_self_test_passes_on_the_cpu() {
  if is_sanitized; then skip "test_cpu_kernels covers this under the sanitizers"; fi
  succeeds "$CTRAIN" devices --self-test --device cpu --threads 1 --json
  assert_json stdout '.[0] | .checks > 500 and .failures == 0'
}

# The Toolkit's stub of the driver has all its symbols, and fails on the first call.
test_the_real_libraries_have_every_symbol() {
  use_stand_ins
  [ -f "$BUILD/test/gpu/stub/libcuda.so.1" ] || skip "needs the Toolkit's stub of the driver"
  CTRAIN_CUDA_PATH=$BUILD/test/gpu/stub succeeds "$CTRAIN" devices
  assert_contains stdout 'No GPU can be used: NVIDIA driver: '
  assert_lacks stdout lacks 'libcuda.so.1 was not found'
  note "$(awk '/^  (cuBLAS|cuDNN|NCCL)/ { print $1, $2 }' stdout | xargs)"
}

test_a_card_is_shown_with_its_settings_and_hints() {
  use_stand_ins
  STAND_IN_CARDS=2 succeeds "$CTRAIN" devices
  assert_contains stdout 'cuda:1: test stand-in' '4.0 GiB free' '745 MHz, of at most 875' 'ECC           on' \
    'nvidia-smi -ac 3004,875' 'nvidia-smi -pl 235' 'nvidia-smi -e 0'
  succeeds "$CTRAIN" devices --json
  assert_json stdout '.[0].gpus | length == 1 and .[0].usable and (.[0].hints | length == 3)'
}

test_an_unusable_card_is_a_warning_unless_it_was_asked_for() {
  use_stand_ins
  tiny_config >net.ini
  export STAND_IN_FAULT=cuModuleLoadData
  succeeds "$CTRAIN" devices
  assert_contains stdout unusable 'this build has none for the card'
  trains run --steps 1
  assert_contains stderr 'using the CPU, since the GPU is unusable'
  fails_with 1 'this build has none for the card' "$CTRAIN" -c net.ini -o other --device cuda
  fails_with 2 '--precision bf16 needs a GPU' "$CTRAIN" -c net.ini -o other --precision bf16
  assert_contains stderr 'this build has none for the card'
}

test_each_obstacle_is_named() {
  use_stand_ins
  local command=("$CTRAIN" devices --self-test --device)
  fails_with 1 'the driver offers 1 card,' "${command[@]}" cuda:1
  STAND_IN_CARDS=0 fails_with 1 'it sees no card' "${command[@]}" cuda
  STAND_IN_DRIVER=11080 fails_with 1 'update the driver' "${command[@]}" cuda
  STAND_IN_CUDNN=8907 fails_with 1 'install cuDNN 9' "${command[@]}" cuda
  STAND_IN_MIB=200 fails_with 1 'out of memory' "${command[@]}" cuda
  STAND_IN_CAPABILITY=75 fails_with 2 'use --precision fp32' "${command[@]}" cuda --precision bf16
  STAND_IN_CAPABILITY=61 STAND_IN_CUDNN=91100 fails_with 1 'need cuDNN 9.10 or older' "${command[@]}" cuda
}
