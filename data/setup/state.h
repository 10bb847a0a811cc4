// Data as the files of this folder see it.
#pragma once

#include "data/checks/census.h"
#include "data/checks/overlap.h"
#include "data/sources/class_names.h"
#include "data/transforms/prepare.h"

struct Data {
    Pipeline pipeline;
    uint64_t seed;
    size_t threads;
    bool starts_run, first_rank;
    void (*broadcast)(void *bytes, size_t size);
    Source *sources[SET_COUNT];
    char *paths[8]; // the settings point at these copies
    Census censuses[SET_COUNT];
    Overlap overlap;
    ClassNames names; // the net's
    char *class_note;
    bool holds_pictures; // which Caffe would deliver as BGR
    Pair first_size;     // of the first record, as stored
    Workspace workspace;
};

extern const char *const set_keys[SET_COUNT], *const label_keys[SET_COUNT];

// Refuses the path of a key if nothing is there. Accepts NULL.
bool data_require_path(const ConfigSection *section, const char *key, const char *path, Error *error);
// Looks at the records of the open sets, and fills in the pipeline.
bool input_format_detect(Data *data, const ConfigSection *section, const DataRequest *request, Error *error);
