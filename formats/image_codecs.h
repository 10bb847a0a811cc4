// What image.c needs of each kind of file. Sizes here are as stored, before any turning.
#pragma once

#include "formats/image.h"

bool jpeg_file_header(const uint8_t *bytes, size_t size, ImageHeader *header, Error *error);
bool jpeg_file_decode(const uint8_t *bytes, size_t size, const ImageRequest *request, Image *image, Error *error);
bool jpeg_file_encode(const uint8_t *pixels, Shape shape, Buffer *file, Error *error);

bool png_file_header(const uint8_t *bytes, size_t size, ImageHeader *header, Error *error);
bool png_file_decode(const uint8_t *bytes, size_t size, const ImageRequest *request, Image *image, Error *error);
bool png_file_encode(const uint8_t *pixels, Shape shape, Buffer *file, Error *error);

// From the TIFF structure that holds EXIF tags; 1 (upright) if it has none or is damaged.
int exif_orientation(const uint8_t *tiff, size_t size);

// Stores a colour as the request wants it, and returns the place of the next. Grey is BT.601 luma, as in JPEG.
static inline uint8_t *image_put_pixel(uint8_t *out, const ImageRequest *request, unsigned red, unsigned green,
                                       unsigned blue) {
    if (request->channels == 1) {
        *out = (uint8_t)((19595 * red + 38470 * green + 7471 * blue + 32768) >> 16);
    } else {
        out[0] = (uint8_t)(request->bgr ? blue : red);
        out[1] = (uint8_t)green;
        out[2] = (uint8_t)(request->bgr ? red : blue);
    }
    return out + request->channels;
}
