// Threads that stay alive and share out numbered tasks.
#pragma once

#include "base/common.h"
#include "base/error.h"

typedef struct Workers Workers;

// `thread` is below the number of threads, and picks scratch memory. Which thread runs a task varies, so results that
// must have the same bits may depend only on `task`.
typedef void (*Task)(const void *context, size_t task, size_t thread);

// The caller counts as one of the threads. NULL on failure.
Workers *workers_start(size_t threads, Error *error);
void workers_stop(Workers *workers);

// Runs tasks 0 to count - 1, with denormals flushed to zero, and returns when all are done.
void workers_run(Workers *workers, size_t count, Task task, const void *context);
