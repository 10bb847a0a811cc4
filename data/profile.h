// What a training set is like, for choosing a net and a recipe.
#pragma once

#include "data/types.h"

#include "base/error.h"
#include "base/tensor.h"

// All but the class sizes come from a sample of a few hundred records.
typedef struct {
    Shape shape; // the channels that the net would get, and the median height and width
    bool mixed_sizes;
    bool encoded;     // the records are image files, which can be decoded to grey or colour
    bool photographs; // they look as a camera's do, not as drawings, digits or measurements
    bool handed;      // the records of a class differ from their mirror images in a common way, as letters do
    bool upright;     // the same for images that are upside down, as with a sky
    bool lossy;       // most are JPEG or WebP files
    double mean, deviation;
    double white;          // the stored value of white in raw records of floats; 0 for others
    size_t classes;        // that have training records
    uint64_t fewest, most; // training records of a class; 0 unless each has one class number
} DataProfile;

// Both need DATA_FOR_TRAIN, and records that are no Leela chunks.
bool data_profile(Data *data, DataProfile *profile, Error *error);
// As data_label_count, but where that rests on a sample, all records are read.
bool data_output_count(Data *data, size_t *count, Error *error);
