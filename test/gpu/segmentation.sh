# shellcheck shell=bash
# A segmenter on the stand-ins, against the CPU.
# shellcheck source=test/support/gpu.sh
. "$ROOT/test/support/gpu.sh"
# shellcheck source=test/support/segmenter.sh
. "$ROOT/test/support/segmenter.sh"

test_a_card_trains_tests_and_predicts_a_segmenter() {
  use_stand_ins
  write_segmenter test_limit=2
  local device flags=(--precision fp32 --deterministic --set train.optimizer=sgd)
  trains start --device cpu --steps 1 --learning-rate 1e-30 "${flags[@]}"
  for device in cpu cuda; do
    trains $device --device $device --steps 3 "${flags[@]}"
    succeeds "$CTRAIN" predict -w cpu/last.safetensors test/images/[01].png -o $device-masks --device $device \
      --precision fp32
  done
  assert_same_training cpu cuda 1e-3
  assert_near "$(final_loss cuda)" "$(final_loss cpu)" 1e-4
  diff -r cpu-masks cuda-masks
}

# Each size has convolutions of its own, and only the last 32 plans are kept.
test_further_sizes_take_no_more_of_cudnns_plans() {
  use_stand_ins
  write_segmenter
  replace_layers <<END
$(section scores conv filters=3 kernel=3 pad=1)
$(section entropy softmax_loss)
END
  trains run --device cpu --steps 1
  local width
  for width in {10..59}; do make_masks "sizes/$width" 1 "4x$width"; done
  succeeds "$CTRAIN" predict -w run/last.safetensors sizes/10/images --device cuda # a card's first use has plans too
  succeeds "$CTRAIN" predict -w run/last.safetensors sizes/{10..45}/images --device cuda
  succeeds "$CTRAIN" predict -w run/last.safetensors sizes/{10..59}/images --device cuda
  assert_json card.json '.[-1].peak_descriptors <= .[-2].peak_descriptors * 1.05'
}
