// The bad images or chunks of a source, so that each is named once however many epochs meet it. Thread-safe.
#pragma once

#include "base/key_table.h"

#include <pthread.h>

typedef struct {
    pthread_mutex_t lock;
    KeyTable met;
    bool name_all; // otherwise only the first hundred
} Skips;

// How many of a set's images may be unreadable: the share `max_skipped` of them, or two, but never over half.
size_t skips_allowed(size_t images, double max_skipped);

// Warns with `message` if `identity` is new. Returns the number of different ones so far.
size_t skips_add(Skips *skips, uint64_t identity, const char *message);
// From now on names every one, those that went unnamed too when they are met again.
void skips_name_all(Skips *skips);
// Warns of the total, if some went unnamed.
void skips_close(Skips *skips, const char *source);
