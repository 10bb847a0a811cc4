// The state of a training run. run_start.h brings it to its first step, run_loop.h takes the steps, and run_best.h
// keeps track of the best tests.
#pragma once

#include "trainer/metrics.h"
#include "trainer/monitor.h"
#include "trainer/report/report.h"
#include "trainer/run_length.h"
#include "trainer/runner.h"

typedef struct {
    bool exists;
    uint64_t step;
    double figure;
} BestTest;

typedef struct {
    const char *folder; // NULL for a new one under runs/
    bool resume;        // go on from the folder's newest checkpoint, if it has one
    size_t start_step;  // of a new run
    size_t stop_at;     // 0 for none
    double time_limit;  // seconds; 0 for none
} RunRequest;

typedef struct {
    RunRequest request;
    Session *session;
    Runner *runner;
    Loader *loader;
    RunFolder folder; // rank 0's, as are the next two lines
    Report *report;
    char *config_text, *choices;

    RunState state;
    RunLength length;
    Monitor monitor;
    bool has_test;
    uint64_t test_id;
    uint64_t test_records; // as run_test_size counts them; 0 until they are needed
    uint64_t tested_at;    // 1 + the step of this process's last test
    BestTest former_best;  // the best before this process restarted the comparisons
    BestTest best_stop;    // rank 0's: the best of the tests made at stops, if it beats the state's
    uint64_t first_step;   // of this process
    bool unsaved;          // the state is not that of the newest checkpoint
    bool data_failed;      // the run failed, but left a state that is worth saving
    uint64_t hurried_at;   // 1 + the step at which a signal cut short the average's statistics

    // By clock_seconds.
    double started;     // this process
    double origin;      // the zero of the log's `seconds`, which go on from the process before
    double saved_at;    // the last checkpoint
    double polled_at;   // the last look at the tallies
    double busy_since;  // the end of the last test, checkpoint or poll
    double busy_before; // seconds of training between the last train line and busy_since
    uint64_t samples_at_line;
    char progress[160];

    json_t *last_test; // its line
    char last_test_text[2 * sizeof(FiguresText) + 64];
    bool finished;    // it reached its end or its `patience`, and did not just stop
    char outcome[96]; // empty while the run goes on
} Run;
