# shellcheck shell=bash
# A step's calls and bytes on the described H100 do not grow.
# shellcheck source=test/support/gpu.sh
. "$ROOT/test/support/gpu.sh"

# assert_as_documented NET: holds the net's step to its row in docs/gpu.md, which a gain must update too.
assert_as_documented() {
  use_stand_ins
  succeeds "$ROOT/scripts/gpu-trace.sh" "$ROOT/configs/$1.ini"
  local counted
  counted=$(LC_ALL=C awk '$1 == "total" { printf "| %d | %.2f GB |", $2, $3 / 1000 }' stdout)
  note "$1 $counted"
  [ -n "$counted" ] || fail "no total: $(cat stdout)"
  grep "^| .$1.ini. |" "$ROOT/docs/gpu.md" | grep -qF "$counted" || fail "docs/gpu.md does not say $counted: $(cat stdout)"
}

test_leela() { assert_as_documented leela-6x128; }
test_caffenet() { assert_as_documented caffenet; }
test_resnet50() { assert_as_documented resnet50; }

# 16 records of 10 inputs and 3 outputs in fp32, by hand: x has 640 bytes, y 192 and the weights 120.
test_the_bytes_of_a_dense_layer() {
  use_stand_ins
  printf '%s\n' '[train]' 'batch_size = 16' '[data]' 'format = idx' 'shape = 10x1x1' '[fc]' 'type = dense' 'units = 3' \
    '[end]' 'type = softmax_loss' >net.ini
  succeeds "$ROOT/scripts/gpu-trace.sh" --calls net.ini --precision fp32
  assert_equal "$(awk 'NR > 1 { print $1, $2 }' stdout | xargs)" \
    'unpack 800 cublas_gemm 952 affine 384 loss 384 column_sums 192 cublas_gemm 952 update 2560 total 6224'
}
