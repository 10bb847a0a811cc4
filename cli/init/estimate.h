// Tries a config as a new run would start it, and times a few steps on its data.
#pragma once

#include "cli/flags.h"

typedef struct {
    double seconds; // that the whole run should take
    uint64_t test_records;
    char device[128];
    size_t parameters, planned_bytes;
} Estimate;

// The device flags count, and `config` replaces --config and --weights. It writes nothing.
bool estimate_run(const Flags *flags, const char *config, Estimate *estimate, Error *error);
