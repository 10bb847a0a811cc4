// What a set's records have in common, found by looking at a sample or at all of them, on several threads. Records that
// cannot be read are passed over; the scan before step 1 names them.
#pragma once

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

    // Only if the values were measured.
    SampleRange range;
    size_t blank;   // image files in which all pixels are alike
    double sums[3]; // of the records' means, for each of the first three channels
} ImageSurvey;

// Reads the headers of `most` records, or of SURVEY_ALL. With a `style`, which must ask for floats, it measures their
// values too: image files decoded to three channels in that style, and raw records as stored.
bool survey_records(Source *source, size_t most, const ImageStyle *style, ImageSurvey *survey, Error *error);
// After a survey of all headers that found files of over 8 bits.
bool survey_white_level(Source *source, ImageSurvey *survey, Error *error);
// The headers of all the files, and their white level. Starts `survey` anew.
bool survey_image_list(const ImageList *list, size_t threads, ImageSurvey *survey, Error *error);
