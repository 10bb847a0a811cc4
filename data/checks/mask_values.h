// The different values in a set's masks, and what they look like.
#pragma once

#include "data/checks/mask_census.h"

typedef struct {
    MaskValue value;
    uint64_t pixels, flat, first, masks; // as in ShadeTally
} ValueTally;

typedef struct {
    ValueTally *items; // rising, so colours come last
    size_t count;
    bool lossy; // some masks are
} MaskValues;

// The caller frees values->items.
bool mask_values_gather(const MaskCensus *census, bool by_index, MaskValues *values, Error *error);

// Only 0, and 255 or 65535.
bool mask_values_are_black_and_white(const MaskValues *values);
// Black and white with greys only along the edges, as smooth resizing and lossy compression leave them.
bool mask_values_are_blurred_white(const MaskValues *values);
// Where many masks hold white and very few anything but that and black, one of those other values; else NULL.
const ValueTally *mask_values_stray(const MaskValues *values);
// Most values occur only along the edges of a few others.
bool mask_values_are_blended(const MaskValues *values);

// "0, 128, 255", with the first dozen.
typedef struct {
    char text[256];
} MaskValuesText;
MaskValuesText mask_values_text(const MaskValues *values);
