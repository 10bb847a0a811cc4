# shellcheck shell=bash
# The metrics over a whole test set, the figures for each class, and the list of wrong records.
# shellcheck source=test/support/runs.sh
source "$ROOT/test/support/runs.sh"
# shellcheck source=test/support/judging.sh
source "$ROOT/test/support/judging.sh"

CPU=(--device cpu --threads 1)
CASES=$ROOT/test/fixtures/judging

test_every_figure_equals_scikit_learns() {
  each_case "$CTRAIN" test "${CPU[@]}" --set train.test_batch_size=7
}
