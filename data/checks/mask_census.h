// A pass over all of a set's masks before step 1, on several threads.
#pragma once

#include "data/sources/source.h"

// Zeroed, it has seen nothing.
typedef struct {
    MaskMap map;
    uint64_t digest;      // of the masks' pixels, in their order
    size_t lossy;         // masks in JPEG or lossy WebP
    uint64_t first_lossy; // the number of one
    size_t dim;           // masks without white that have a patch of some dark grey
    uint64_t first_dim;
    size_t counting;      // masks whose values above 0 are 1, 2, 3 and so on without a gap
    size_t full;          // masks that hold all of the set's shades
    bool repeats_colours; // some mask uses two indices that its palette shows alike
    bool has_one_and_255; // in the same mask
} MaskCensus;

// Fails on a mask that cannot be read or does not fit its image, and names some more of them as warnings.
bool mask_census_take(MaskCensus *census, Source *source, Error *error);
void mask_census_free(MaskCensus *census);
