// Where a run stands, and that as a checkpoint's metadata.
#pragma once

#include "data/loader/loader.h"
#include "device/operations.h"
#include "formats/safetensors.h"

typedef struct {
    uint64_t step;    // steps done
    uint64_t samples; // that those steps took
    uint64_t updates; // steps since the optimiser's state was zero
    double epoch;
    DataPosition position;
    Tally tallies[MAX_HEADS]; // since the last train line, over all ranks

    uint64_t average_count;    // times that the weights have entered their average
    uint64_t average_measured; // 1 if the average's batch-norm statistics are up to date

    uint64_t tests;       // that have counted towards the best
    uint64_t best_step;   // these two mean nothing while `tests` is 0
    double best_figure;   // of the monitored loss or metric
    uint64_t stale_tests; // since the best
    uint64_t test_due;    // 1 if this step's test has yet to be done

    // A checkpoint may lack the rest.
    uint64_t epoch_records;  // in an epoch of the training data; 0 if they were not counted
    uint64_t epoch_samples;  // `samples`, scaled at each change of epoch_records so that the epochs done stay the same
    uint64_t warmup_samples; // epoch_samples at the end of a warm-up in steps
    uint64_t comparison;     // a hash of the test data and the monitor of best_figure
    uint64_t compared_after; // the step at which comparisons last started anew
    uint64_t origin;         // a hash of the weights and the step that the run began with
} RunState;

enum { RUN_STATE_KEYS = 19 };

typedef struct {
    char numbers[RUN_STATE_KEYS][32];
    DataPositionText position;
    char tallies[MAX_HEADS * 64];
} RunStateText;

// The entries point into `text`. Numbers read back exactly.
void run_state_format(const RunState *state, size_t head_count, RunStateText *text, SafeMetadata *entries);
bool run_state_parse(RunState *state, const Safetensors *file, Error *error);
