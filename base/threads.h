// Threads that leave SIGINT, SIGTERM and the like to the main one.
#pragma once

#include "base/error.h"

#include <pthread.h>

enum { MAX_DATA_THREADS = 64 };

bool thread_start(pthread_t *thread, void *(*run)(void *), void *argument, Error *error);

// Items that are made on several threads at once, and then used one at a time and in order. Each thread passes its own
// number, below `threads`, to both calls, so that it can keep the item in scratch memory between them.
typedef struct {
    size_t count, threads;
    void (*make)(void *context, size_t thread, size_t item);
    bool (*use)(void *context, size_t thread, size_t item); // or NULL; false leaves all later items unused
    void *context;
} OrderedWork;

// Runs on the calling thread and up to threads - 1 others, at most MAX_DATA_THREADS in all.
void run_in_order(const OrderedWork *work);
