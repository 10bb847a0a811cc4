// What a run's folder tells of it. Reading takes no lock, changes nothing and needs no data, so the run may be going
// on.
#pragma once

#include "trainer/monitor.h"
#include "trainer/report/history.h"

// It must not move once it is open.
typedef struct {
    char *folder;
    Session session; // its config, train and net
    DataSettings data;
    Monitor monitor;
    uint64_t step;     // of the newest checkpoint or log line
    const char *state; // "running", "finished", "stopped", "failed", "killed" or "unknown"
    History history;
    json_t *train_line; // the newest, or NULL
    json_t *best_line;  // the test of best.safetensors, or without that link the best in the logs; or NULL
    json_t *records;    // the fingerprint of that test's records; NULL if the run did not note it
} RunSummary;

// Reads the config into a zeroed summary. Call run_summary_close whatever happened.
bool run_summary_open(RunSummary *run, const char *folder, Error *error);
// Fills the members from `state` on.
void run_summary_read_logs(RunSummary *run, bool by_epoch);
void run_summary_close(RunSummary *run);

// A loss or metric of the best test, of the averaged weights if those are monitored. NaN if there is none.
double run_summary_best(const RunSummary *run, const char *field);
