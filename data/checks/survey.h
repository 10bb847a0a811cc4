// What a set's records have in common, found by looking at a spread of them or at all, on several threads. Records that
// cannot be read are passed over; the scan before step 1 names them.
#pragma once

#include "data/sources/image_list.h"
#include "data/sources/source.h"

#define SURVEY_ALL SIZE_MAX

// Zeroed, it has seen nothing. Each function adds to it.
typedef struct {
    size_t count;
    Pair size; // of the first record
    bool mixed_sizes;
    bool colour, alpha, deep; // some image file is
    size_t deep_pixels;
    float white_level; // of the deep files, once survey_white_level has run

    // From survey_values.
    SampleRange range;
    size_t blank;   // image files in which all pixels are alike
    double sums[3]; // of the records' means, for each of the first three channels
} ImageSurvey;

// `most` is the size of the spread, or SURVEY_ALL.
bool survey_headers(Source *source, size_t most, ImageSurvey *survey, Error *error);
// After survey_headers of all records, if that found deep files.
bool survey_white_level(Source *source, ImageSurvey *survey, Error *error);
// Image files are decoded to three channels in this style, which must ask for floats. Raw records count as stored.
bool survey_values(Source *source, size_t most, const ImageStyle *style, ImageSurvey *survey, Error *error);
// The headers of all the files, and their white level. Starts `survey` anew.
bool survey_image_list(const ImageList *list, size_t threads, ImageSurvey *survey, Error *error);
