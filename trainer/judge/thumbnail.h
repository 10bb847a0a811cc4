// A small copy of a test image with its two masks. It holds no pointers, so that ranks can pass it on as it is.
#pragma once

#include "data/whole_images.h"
#include "formats/class_map.h"
#include "net/layer.h"

enum { THUMBNAIL_SIDE = 160, THUMBNAIL_PIXELS = THUMBNAIL_SIDE * THUMBNAIL_SIDE };

typedef struct {
    Shape shape;                        // with three channels, or else the image's first
    size_t channels;                    // of the image
    bool of_floats;                     // otherwise the image held bytes
    float values[3 * THUMBNAIL_PIXELS]; // in H,W,C order, before the normalisation
    MaskLabel truth[THUMBNAIL_PIXELS];  // MASK_PADDING where the head ignores a pixel
    MaskLabel predicted[THUMBNAIL_PIXELS];
} Thumbnail;

// `size`, shrunk if its longer side is above `side`.
Pair shrunk_size(Pair size, size_t side);
// The pixel of an image of `size` that holds the centre of this pixel of its smaller copy.
size_t nearest_pixel(Pair size, Pair small, size_t pixel);
// Its time does not depend on the image's size.
void thumbnail_make(Thumbnail *thumbnail, const HeadSettings *head, const WholeImage *image, const ClassMap *predicted);
