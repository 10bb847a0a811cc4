// Tries out in a child process what this one could not undo, such as loading a library that never unloads.
#pragma once

#include "base/error.h"

typedef enum { REHEARSAL_PASSED, REHEARSAL_FAILED, REHEARSAL_CRASHED, REHEARSAL_IMPOSSIBLE } Rehearsal;

// `work` may not call CUDA, and counts as crashed if it hangs. `error` is set only with REHEARSAL_FAILED.
Rehearsal rehearse(bool (*work)(void *context, Error *error), void *context, Error *error);
