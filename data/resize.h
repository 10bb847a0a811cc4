// Scaling 8-bit pictures, with the anti-aliased bilinear filter of Pillow and torchvision.
#pragma once

#include "formats/image.h"

// A part of a picture in pixels, whose edges need not lie between pixels.
typedef struct {
    double top, left, h, w;
} Box;

// Pixels in H,W,C order, with `row_bytes` from one row to the next.
typedef struct {
    uint8_t *bytes;
    Shape shape;
    size_t row_bytes;
} Pixels;

// `size` with its shorter side scaled to `side`.
Pair scale_shorter_side(Pair size, size_t side);

// Fills `to` from `box` of `from`. False if memory ran out.
bool resize_pixels(const Pixels *from, Box box, const Pixels *to, Buffer *scratch);
// The same from an image file, of which only what the box needs is decoded. `to` gives the channels.
bool resize_image_file(const uint8_t *bytes, size_t size, const ImageHeader *header, bool bgr, Box box,
                       const Pixels *to, Image *decoded, Error *error);
