// Data as the files of this folder see it.
#pragma once

#include "data/prepare.h"

struct Data {
    Recipe recipe;
    uint64_t seed;
    size_t threads;
    bool starts_run, first_rank;
    void (*broadcast)(void *bytes, size_t size);
    Source *sources[SET_COUNT];
    char *paths[8]; // the settings point at these copies
    char *class_names;
    char *name_strings; // the same, with a NUL for each '\n'
    char **names;
    size_t name_count;
    Pair record_size; // of a spread of the records; 0 if they differ
    Workspace workspace;
};

// Refuses the path of a key if nothing is there. Accepts NULL.
bool data_require_path(const ConfigSection *section, const char *key, const char *path, Error *error);
// Looks at the records of the open sets, and fills in the recipe.
bool data_make_recipe(Data *data, const ConfigSection *section, const DataRequest *request, Error *error);
