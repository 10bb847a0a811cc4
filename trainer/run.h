// A training run. run_start.c brings it to its first step, run_loop.c takes the steps, run_best.c keeps track of the
// best tests, and train.c is the command.
#pragma once

#include "trainer/evaluate.h"
#include "trainer/folder/run_checkpoints.h"
#include "trainer/metrics.h"
#include "trainer/monitor.h"
#include "trainer/optimizer.h"
#include "trainer/report/report.h"

typedef struct {
    bool exists;
    uint64_t step;
    double figure;
} BestTest;

typedef struct {
    Session session;
    Runner runner;
    Loader *loader;
    RunFolder folder; // rank 0's, as are the next four
    Report *report;
    char *config_text, *choices;
    const char **class_names;

    RunState state;
    RunLength length;
    Monitor monitor;
    bool has_test;
    uint64_t test_id;
    uint64_t test_records; // 0 until they are needed
    uint64_t tested_at;    // 1 + the step of this process's last test
    BestTest former_best;  // of the comparisons that this process ended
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
    double busy_since;  // the end of the last test or checkpoint, or the last train line
    double busy_before; // seconds of training between the last train line and busy_since
    uint64_t samples_at_line;
    char progress[160];

    json_t *last_test; // its line
    char last_test_text[2 * sizeof(FiguresText) + 64];
    bool finished;    // as against stopped early
    char outcome[96]; // empty while the run goes on
} Run;

// Everything up to the first step; nothing in the folder changes unless all is well. Sets `outcome` if there is nothing
// to do. Call run_close whatever happened.
bool run_start(Run *run, const Flags *flags, Error *error);
// `outcome` is for the report.
void run_close(Run *run, const char *outcome);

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

// Sets `outcome` if the run has reached its end, its patience or --stop-at.
void run_check_end(Run *run);
// Until `outcome` is set.
bool run_loop(Run *run, Error *error);
