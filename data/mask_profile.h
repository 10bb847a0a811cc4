// What the masks of a training set are like, for choosing a net and a recipe.
#pragma once

#include "base/error.h"
#include "data/types.h"

// It comes from a sample of a few hundred masks. A region's thickness is the mean length of its rows and columns.
typedef struct {
    double thinnest;  // the thickness of a class's regions, in pixels
    double thickest;  // the same without the commonest class, which is mostly the background
    bool sided;       // some class keeps to the left or the right, as the two lungs do
    bool has_heights; // some class keeps to the top or the bottom, as sky and road do
} MaskProfile;

// It needs DATA_FOR_TRAIN and LABELS_MASK. Pixels with other numbers than 0 to classes - 1 are left out.
bool data_mask_profile(Data *data, size_t classes, MaskProfile *profile, Error *error);
