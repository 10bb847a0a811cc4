// Where runs' configs differ in meaning. A default that is spelt out, or another spelling of a value or path, is none.
#pragma once

#include "trainer/compare/run_summary.h"

// The texts point into the runs' configs.
typedef struct {
    const char *section, *key;
} ConfigKey;

// Appends a ConfigKey for each difference: [train], [data], then the layers. A layer that some runs lack, or that
// differs in its type, gives only `type`, and those keys in which the runs with that type differ.
bool differences_find(const RunSummary *runs, size_t count, Bytes *keys, Error *error);
// As the config has it, or else its default. NULL if the key has none that can be written, or its layer is absent.
const char *differences_value(const RunSummary *run, ConfigKey key);

// Whether the best tests of both were on the same records. Where one did not note them, the configs' keys decide.
bool differences_same_test_data(const RunSummary *a, const RunSummary *b);
