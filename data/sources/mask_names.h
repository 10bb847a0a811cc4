// Which mask belongs to which image, by their names.
#pragma once

#include "data/sources/image_list.h"

#define NO_MASK SIZE_MAX

typedef struct {
    size_t mask;  // its index, or NO_MASK
    size_t rival; // another mask that fits as well, or NO_MASK
    size_t twin;  // an earlier image that the same masks fit, or NO_MASK
} MaskMatch;

// Fills a match for each image, by the way of comparing names that settles the most. False if memory ran out.
bool mask_names_match(const ImageList *images, const ImageList *masks, MaskMatch *matches);
// Whether a file's name starts or ends with a word such as `mask`.
bool mask_name_is_marked(const char *name);
// With or without the extension, in any letter case.
bool mask_name_ends_with(const char *name, const char *ending);
