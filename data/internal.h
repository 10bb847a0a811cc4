// Data as the files of this folder see it.
#pragma once

#include "data/prepare.h"

struct Data {
    Recipe recipe;
    uint64_t seed;
    size_t threads;
    Source *sources[SET_COUNT];
    char *paths[8]; // the settings point at these copies
    char *class_names;
    char *name_strings; // the same, with a NUL for each '\n'
    char **names;
    size_t name_count;
    Pair record_size; // of a spread of the records; 0 if they differ
    Workspace workspace;
};

// The first record that can be read. Its shape has 3 channels if any of a spread of the images has colour.
bool source_sample(Source *source, Workspace *workspace, Record *sample, Pair *common_size, Error *error);
