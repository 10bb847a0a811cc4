// How often each class occurs in the training set, for `class_weights = balanced`.
#pragma once

#include "base/error.h"
#include "data/types.h"

typedef struct {
    double records;         // for masks, this and the next count pixels
    const double *of_class; // for float labels, the sum of each value. It lives as long as the data
    size_t classes;         // 0 if nothing is known
} TrainingCounts;

// Call it before data_notes, with the checkpoint's note or NULL. The note holds, unless a new run has its training set
// open. Class numbers are counted up to `classes`.
bool data_count_classes(Data *data, const char *note, size_t classes, TrainingCounts *counts, Error *error);
// Whether `balance` is set.
bool data_is_balanced(const Data *data);
