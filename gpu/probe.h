// Tries out in a child process what this one could not undo, such as loading a library that never unloads.
#pragma once

#include "base/error.h"

typedef enum { PROBE_PASSED, PROBE_FAILED, PROBE_CRASHED, PROBE_IMPOSSIBLE } ProbeOutcome;

// `work` may not call CUDA, and counts as crashed if it hangs. `error` is set only with PROBE_FAILED.
ProbeOutcome probe_in_child(bool (*work)(void *context, Error *error), void *context, Error *error);
