# shellcheck shell=bash
# `predict` and `find-rate` on the stand-ins, against the CPU.
# shellcheck source=test/support/gpu.sh
. "$ROOT/test/support/gpu.sh"
# shellcheck source=test/support/data.sh
. "$ROOT/test/support/data.sh"

# The next batch is decoded into the host's buffer while the card still works.
test_a_card_gives_each_file_its_own_row() {
  use_stand_ins
  make_pets pets 0 3
  write_learner train=pets
  succeeds train
  local device
  for device in cpu cuda; do
    succeeds "$CTRAIN" predict -w run/last.safetensors pets -b 2 --layer fc -o $device.jsonl --device $device \
      --precision fp32 --deterministic
    succeeds "$CTRAIN" find-rate -c net.ini --steps 40 --json --device $device --precision fp32 --deterministic
    mv stdout $device.json
  done
  cat cpu.jsonl cuda.jsonl >both
  assert_json both '[.[:9], .[9:]] | transpose |
    all(.[0].file == .[1].file and ([.[].values] | transpose | all(.[0] - .[1] | fabs < 1e-4)))'
  assert_near "$(jq '.points[25].loss' cuda.json)" "$(jq '.points[25].loss' cpu.json)" 1e-4
}
