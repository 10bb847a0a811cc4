// Copies one tile of a whole image, and of its mask, into a batch.
#pragma once

#include "data/whole_images.h"
#include "trainer/segment/tiles.h"

// Past its end the image is mirrored. The slot's mask, if it has one, is MASK_PADDING outside the tile's core.
void tile_copy(const WholeImage *image, const Cut *rows, const Cut *columns, Pair tile, const BatchSlot *slot);
