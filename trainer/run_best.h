// Which checkpoints are the best, and the links that name and keep them.
#pragma once

#include "trainer/run.h"

// For a resumed run: forgets the best test if the test data or the monitor has changed, or its checkpoint is gone.
void run_best_resume(Run *run);
// The next four are rank 0's. This one reads best_stop from the folder, and changes nothing.
void run_best_find_stop(Run *run);
// Links the best checkpoints of earlier comparisons as former-best-STEP, which keeps them from being pruned.
bool run_best_retire(Run *run, Error *error);
// Links best-stop if the test made at a stop is the best. It counts neither for the state's best nor for `patience`.
bool run_best_judge_stop(Run *run, const json_t *line, Error *error);
// Brings the links up to date with the state, whose checkpoint exists.
bool run_best_link(Run *run, Error *error);
