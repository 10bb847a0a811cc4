# shellcheck shell=bash
# Scores that are read back from a GPU.
# shellcheck source=test/support/gpu.sh
source "$ROOT/test/support/gpu.sh"
# shellcheck source=test/support/judging.sh
source "$ROOT/test/support/judging.sh"

test_the_figures_equal_scikit_learns() {
  use_stand_ins
  local case
  for case in unbalanced several; do
    assert_like_scikit_learn "$ROOT/test/fixtures/judging/$case" "$CTRAIN" test --device cuda --precision fp32 \
      --set train.test_batch_size=7
  done
}
