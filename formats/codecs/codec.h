// A decoder for one image format, and what all of them use. Sizes are as stored, before the EXIF orientation applies.
#pragma once

#include "formats/image_types.h"

typedef struct {
    const uint8_t *bytes;
    size_t size;
} ImageFile;

typedef struct {
    // The header starts zeroed, but for its kind and an orientation of 1.
    bool (*header)(ImageFile file, ImageHeader *header, Error *error);
    // May give bytes where floats were asked for.
    bool (*decode)(ImageFile file, const ImageHeader *header, const ImageRequest *request, Image *image, Error *error);
} ImageCodec;

extern const ImageCodec jpeg_codec, png_codec, bmp_codec, tiff_codec, webp_codec, gif_codec, pnm_codec;

bool jpeg_file_encode(const uint8_t *pixels, Shape shape, int quality, Bytes *file, Error *error);
bool png_file_encode(const uint8_t *pixels, Shape shape, Bytes *file, Error *error);

// Copies up to `size` bytes from the front of `rest`, which moves past them. Returns how many.
size_t image_file_take(ImageFile *rest, void *out, size_t size);
// Refuses no pixels, too many, and more than `pixels_per_byte` for each byte of the file, unless that is 0.
bool image_check_size(Pair size, ImageFile file, size_t pixels_per_byte, Error *error);
// From the TIFF structure that holds EXIF tags, with or without "Exif" before it; 1 (upright) if it has none or is
// damaged.
int exif_orientation(const uint8_t *tiff, size_t size);

typedef enum { SAMPLES_BYTES, SAMPLES_SHORTS, SAMPLES_FLOATS } SampleType;

// A file's samples in H,W,C order. The channels are grey, grey and alpha, RGB, or RGB and alpha.
typedef struct {
    const void *samples;
    Shape shape;
    SampleType type;
    float stated_white; // as in the header
    bool premultiplied; // the colours are already multiplied by alpha
} Raster;

// Fills image->pixels, in which the samples must not lie.
bool image_from_raster(const Raster *raster, const ImageRequest *request, Image *image, Error *error);
// What that does for a request `as_mask`. A decoder then gives a palette's indices, and fills image->palette.
bool mask_from_raster(const Raster *raster, Image *image, Error *error);
// The palette of grey samples of up to 8 bits, from black to white.
void mask_set_grey_palette(Image *image, size_t bits);

// Stores a colour as the request wants it, and returns the place of the next. Grey is BT.601 luma, as in JPEG.
static inline uint8_t *image_put_pixel(uint8_t *out, const ImageRequest *request, unsigned red, unsigned green,
                                       unsigned blue) {
    if (request->channels == 1) {
        *out = (uint8_t)((19595 * red + 38470 * green + 7471 * blue + 32768) >> 16);
    } else {
        out[0] = (uint8_t)(request->style.bgr ? blue : red);
        out[1] = (uint8_t)green;
        out[2] = (uint8_t)(request->style.bgr ? red : blue);
    }
    return out + request->channels;
}
