// Many allocations that are freed together. Zeroed, a region is empty.
#pragma once

#include "base/common.h"

typedef struct {
    struct RegionPiece *last;
    size_t bytes; // taken so far, with the bookkeeping
} Region;

// Zeroed, and aligned for any type. NULL if memory ran out.
void *region_allocate(Region *region, size_t count, size_t size);
void region_free(Region *region);
