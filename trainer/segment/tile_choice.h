// Which tiles an image is cut into, given how many pixels a tile may have.
#pragma once

#include "trainer/segment/sizes.h"
#include "trainer/segment/tiles.h"

typedef struct {
    Cut rows, columns;
} Tiles;

static inline size_t tiles_count(const Tiles *tiles) {
    return tiles->rows.count * tiles->columns.count;
}

static inline size_t tiles_pixels(const Tiles *tiles) {
    return tiles->rows.length * tiles->columns.length;
}

// One tile that holds the whole image, whether or not the net takes it.
Tiles tiles_whole(NetSizes *sizes, Pair image);
// The most pixels that a tile is worth: larger ones would gain no speed, and give the same result.
size_t tiles_worthwhile(const Reach *reach);
// Tiles that give the result of the whole image if there are any, and otherwise blended ones. There are none if the
// pixels are too few. A side that the net takes in only one length has that.
Tiles tiles_within(const NetSizes *sizes, const Tiles *whole, const Reach *reach, size_t pixels);
