// Which checkpoints are the best, and the links that name and keep them.
#pragma once

#include "trainer/run.h"

// For a resumed run: starts the comparisons anew unless the checkpoint's best can be compared with what is to come.
void run_best_resume(Run *run);
// The next four are rank 0's. This one reads best_stop from the folder, and changes nothing.
void run_best_find_stop(Run *run);
// Gives the best checkpoints of earlier comparisons a link that keeps them.
bool run_best_retire(Run *run, Error *error);
// Weighs the test that was made at a stop, which counts neither for the state's best nor for `patience`.
bool run_best_judge_stop(Run *run, const json_t *line, Error *error);
// Brings the links up to date with the state, whose checkpoint exists.
bool run_best_link(Run *run, Error *error);
