// Keeps a second process out of a run's folder.
#pragma once

#include "base/error.h"

#include <limits.h>
#include <pthread.h>
#include <semaphore.h>
#include <stdio.h>

typedef struct {
    char path[PATH_MAX];
    FILE *file; // under flock
    // Where the file system has no flock: this process's own lock file, and the thread that keeps its time fresh.
    char claim[PATH_MAX];
    pthread_t thread;
    sem_t released;
    bool refreshing;
} RunLock;

// The folder's path must leave room for a name. Do not move the lock, and call run_lock_release whatever happened.
bool run_lock_take(RunLock *lock, const char *folder, Error *error);
// With `remove`, a lock that was taken leaves no file behind. Harmless on a zeroed lock.
void run_lock_release(RunLock *lock, bool remove);
