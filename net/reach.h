// How far around a pixel a net looks, which says how an image can be cut into tiles without changing the result.
#pragma once

#include "net/net.h"

typedef struct {
    // The least shift of the input that every layer on the way follows by whole pixels: 16 after four halvings. A layer
    // that pools the whole image, and what is made from that alone, do not count. At least 1.
    Pair stride;
    // Whether an output pixel depends only on input pixels near it, and in the same way wherever it lies. Not so after
    // a global pool, a group norm, a dense layer, `align_corners`, or a resizing by other than a whole factor.
    bool is_local;
    // Input pixels on each side that an output pixel may depend on. If it is not local, on the paths that are.
    Pair halo;
} Reach;

// Of a layer whose output has the height and width of the net's input, in a test. A local net gives the whole image's
// output in a tile that starts at a multiple of the stride, apart from the halo at each side that is no edge of the
// image. Where a resizing or a centred crop takes a layer's size, the sides of the net's input, the tile and the image
// must also differ by multiples of the stride.
Reach net_reach(const Net *net, size_t layer);
