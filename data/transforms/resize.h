// Scaling pictures with a bilinear filter: anti-aliased, as Pillow's and torchvision's is, or OpenCV's, which is not.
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
    bool floats;
} Pixels;

// How an image file is read and scaled.
typedef struct {
    ImageStyle style;
    bool aliased;    // cv::resize, bit for bit
    bool may_shrink; // unless aliased, a JPEG that shrinks by half or more is decoded at a smaller size
} Reading;

// `size` with its shorter side scaled to `side`.
Pair scale_shorter_side(Pair size, size_t side);

// Fills `to` from `box` of `from`; both hold bytes, or both floats. False if memory ran out.
bool resize_pixels(const Pixels *from, Box box, bool aliased, const Pixels *to, Bytes *scratch);
// The same from an image file, of which only what the box needs is decoded. `to` gives the channels, and holds floats
// if the style asks for them.
bool resize_image(const uint8_t *bytes, size_t size, const ImageHeader *header, const Reading *reading, Box box,
                  const Pixels *to, Image *decoded, Error *error);
