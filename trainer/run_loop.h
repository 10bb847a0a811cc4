// A run's steps, and the reports, tests and checkpoints between them.
#pragma once

#include "trainer/run.h"

// Sets `outcome` if the run has reached its end, its patience or --stop-at.
void run_check_end(Run *run);
// Until `outcome` is set.
bool run_loop(Run *run, Error *error);
