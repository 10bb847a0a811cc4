// Passes that learn nothing: a test, and measuring batch norm for the averaged weights. All ranks call them together.
#pragma once

#include "trainer/runner.h"

typedef struct {
    Tally tallies[MAX_HEADS];
    uint64_t samples, skipped;
    double seconds;
    bool interrupted; // by a signal to stop; the rest then means nothing
} Evaluation;

// Each test record once, with BLOCK_WEIGHTS or BLOCK_AVERAGE. The runner's judge is left with the findings.
bool evaluate(Runner *runner, Block weights, Evaluation *result, Error *error);

// Each rank's running statistics come from its own records. This gives every rank their mean.
bool pool_statistics(Plan *plan, Block block, Error *error);

// Measures the batch-norm statistics of the averaged weights, always on the same `average_refresh` batches. After a
// signal to stop it ends within a few seconds, and clears `complete`.
bool measure_average_statistics(Runner *runner, bool *complete, Error *error);
