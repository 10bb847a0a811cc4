// Several runs side by side.
#pragma once

#include "trainer/compare/differences.h"

typedef struct {
    RunSummary *runs;
    size_t run_count;
    bool by_epoch;     // the batch sizes differ, so steps are no fair measure
    size_t *test_sets; // for each run: a number from 1 for the data of its best test, or 0 if it has no test
    size_t test_set_count;
    const Figure **figures; // the first run's that has each field, with the losses and metrics first
    size_t figure_count;
    ConfigKey *keys; // that differ
    size_t key_count;
} RunComparison;

// Call comparison_close whatever happened.
bool comparison_open(RunComparison *comparison, const char *const *folders, size_t count, Error *error);
void comparison_close(RunComparison *comparison);
// NULL if memory ran out.
json_t *comparison_json(const RunComparison *comparison);
