// How one side of an image is cut into overlapping tiles of equal length.
//
// Each tile has a core, and the cores cover the image once. A core keeps `halo` pixels from the ends of its tile that
// are not the image's. With a `blend`, two neighbours share that many pixels on each side of their cores' border.
#pragma once

#include "base/common.h"

typedef struct {
    size_t image;  // pixels
    size_t padded; // with the padding that the net needs at the end
    size_t length; // of each tile
    size_t count;
    size_t step, halo, blend;
} Cut;

// A range of the image's pixels.
typedef struct {
    size_t first, end;
} Stretch;

static inline Cut cut_whole(size_t image, size_t padded) {
    return (Cut){.image = image, .padded = padded, .length = padded, .count = 1};
}

// The fewest and then the shortest tiles of up to `longest` pixels that start at multiples of `period`, and whose
// length differs from the padded one by such a multiple. The count is 0 if there are none.
Cut cut_periodic(Cut whole, size_t period, size_t halo, size_t longest);
// Tiles of exactly this length, which is above 2 · halo.
Cut cut_fixed(Cut whole, size_t length, size_t halo);

// Where a tile starts.
size_t cut_origin(const Cut *cut, size_t tile);
Stretch cut_core(const Cut *cut, size_t tile);
// The core with the blended pixels beside it.
Stretch cut_share(const Cut *cut, size_t tile);
// Of a tile's scores at a pixel of its share. The weights of all tiles add up to 1.
float cut_weight(const Cut *cut, size_t tile, size_t pixel);
// The first pixel of the tile's share that the next tile shares too; its end if there is none.
size_t cut_handover(const Cut *cut, size_t tile);
