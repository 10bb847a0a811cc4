// Times that earlier runs measured: one JSON file for each Device.identity, in the cache folder.
// It only saves time, so nothing that goes wrong with it is an error.
#pragma once

#include "plan/tuner/problem.h"

#include <jansson.h>

typedef struct {
    const Device *device;
    char *folder, *path;  // NULL if there is nowhere to keep it
    json_t *known, *news; // problem -> algorithm -> seconds, or false for a wrong result
} TuningCache;

void cache_open(TuningCache *cache, const Device *device);
// Fills in what is known of the problem. True if that covers every wanted candidate.
bool cache_recall(const TuningCache *cache, ConvProblem *problem);
void cache_remember(TuningCache *cache, const ConvProblem *problem);
// Merges the news into the file as it is now, and frees the cache.
void cache_close(TuningCache *cache);
