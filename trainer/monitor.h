// The figure by which tests are compared, for best.safetensors and `patience`.
#pragma once

#include "trainer/session.h"

#include <jansson.h>

typedef struct {
    const char *name; // "loss", or a layer's
    size_t head;      // NET_NONE for the whole loss
    bool averaged;    // of the averaged weights
    bool rises;       // higher is better
} Monitor;

// Also refuses a `patience` that no test would ever try.
bool monitor_choose(Monitor *monitor, const Session *session, bool has_test, Error *error);
// A tie is not better.
bool monitor_is_better(Monitor monitor, double figure, double than);
// Of a test's line. NaN if it has none.
double monitor_figure(Monitor monitor, const json_t *line);

// Stands for the test records and for how they reach the net. Figures can be compared only if this is the same.
uint64_t monitor_test_id(const Session *session);
// The same, together with the monitor.
uint64_t monitor_comparison(Monitor monitor, uint64_t test_id);

// Counts the test of this step in the state. True if it is the best so far; a tie is not.
bool monitor_judge(Monitor monitor, const Net *net, const Tally *live, const Tally *averaged, RunState *state);
