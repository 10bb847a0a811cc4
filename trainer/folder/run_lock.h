// Keeps a second process out of a run's folder.
#pragma once

#include "base/error.h"

#include <pthread.h>
#include <semaphore.h>
#include <stdio.h>

#define RUN_LOCK_NAME ".lock"

typedef struct {
    FILE *file; // under flock
    // Where the file system has no flock: this process's own lock file, and the thread that keeps its time fresh.
    char *claim;
    pthread_t thread;
    sem_t released;
    bool refreshing;
} RunLock;

// Do not move the lock, and call run_lock_release whatever happened.
bool run_lock_take(RunLock *lock, const char *folder, Error *error);
// With `remove_in`, the folder, a lock that was taken leaves no file behind. Harmless on a zeroed lock.
void run_lock_release(RunLock *lock, const char *remove_in);
