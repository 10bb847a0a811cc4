// What `ctrain init` learns about the data, by opening it as a run would.
#pragma once

#include "cli/flags.h"
#include "data/labels.h"
#include "data/profile.h"

typedef struct {
    DataProfile profile;
    LabelKind kind; // never LABELS_UNNAMED
    size_t outputs;
    uint64_t records;      // in the training set, before any are held out
    uint64_t test_records; // 0 if there is no test set
    uint64_t names;        // a hash of the classes' names; 0 if they have none
    bool fast_machine;     // a GPU, or many cores
} Facts;

// Tells the user what it found. A test set that cannot be used, and that the user did not name, is taken out of `sets`.
bool facts_gather(const Flags *flags, Config *sets, Facts *facts, Error *error);
// As Facts.names. Accepts NULL.
uint64_t facts_hash_names(const char *names);
