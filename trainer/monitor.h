// The figure by which tests are compared, for best.safetensors and `patience`.
#pragma once

#include "trainer/session.h"

typedef struct {
    size_t head;   // NET_NONE for the whole loss
    bool averaged; // of the averaged weights
} Monitor;

// Also refuses a `patience` that no test would ever try.
bool monitor_choose(Monitor *monitor, const Session *session, bool has_test, Error *error);
const char *monitor_name(Monitor monitor, const Net *net);
// Counts the test of this step in the state. True if it is the best so far; a tie is not.
bool monitor_judge(Monitor monitor, const Net *net, const Tally *live, const Tally *averaged, RunState *state);
