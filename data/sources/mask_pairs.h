// Finds the images in a folder, and for each its mask in another folder or in the same.
#pragma once

#include "data/sources/image_list.h"

typedef struct {
    const char *images, *masks; // the folders, which must outlive the lists
    const char *apart[2];       // folders that are no part of this set, even if they lie within; each may be NULL
    const char *endings;        // the key of [data], which selects among the images; may be NULL
    const char *mask_ending;    // the same among the masks
    const char *list;           // a file that names the images to take; NULL takes all
} PairRequest;

// Fills both lists in the same order. Free them also after a failure.
bool mask_pairs_find(const PairRequest *request, ImageList *images, ImageList *masks, Error *error);
