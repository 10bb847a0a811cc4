// JPEG and PNG files to and from 8-bit pixels. Messages name no file: the caller prefixes it. Thread-safe.
#pragma once

#include "base/buffer.h"
#include "base/error.h"
#include "base/tensor.h"

enum { IMAGE_MAX_PIXELS = 1 << 27, IMAGE_MAX_FILE_BYTES = 1 << 29 };

typedef struct {
    size_t top, left, h, w;
} Rectangle;

typedef enum { IMAGE_JPEG, IMAGE_PNG } ImageKind;

// What shows through transparent pixels: white, unless the ink is itself near white, and then black; or always one of
// these; or the colours that they store.
typedef enum { ALPHA_AUTO, ALPHA_WHITE, ALPHA_BLACK, ALPHA_DROP } AlphaRule;

typedef struct {
    ImageKind kind;
    Pair size; // upright, as a viewer shows it
    bool grey;
    bool plain;      // upright, 8-bit and opaque, and grey or RGB: every decoder reads it alike
    int orientation; // EXIF's, 1 to 8
} ImageHeader;

typedef struct {
    size_t channels; // 1 or 3
    bool bgr;
    // Both are permissions to save work, which a decoder may pass over. Zeroed, they ask for the whole image.
    Rectangle region; // only these pixels of the upright image are needed
    size_t shrink;    // the image may be smaller by a factor of up to this
} ImageRequest;

// Upright pixels in H,W,C order. Alpha is dropped. Pixel (y, x) covers shrink × shrink pixels of the full image, from
// (shrink · (top + y), shrink · (left + x)). A zeroed Image is empty; decoding into a used one reuses its memory.
typedef struct {
    Shape shape;
    size_t top, left, shrink;
    Buffer pixels, spare;
} Image;

// Whether the name ends as files of a kind that is read do, in any letter case. Reading goes by the content alone.
bool image_name_is_known(const char *name);
// Refuses an absurd size, so that nothing is allocated for it.
bool image_parse_header(const uint8_t *bytes, size_t size, ImageHeader *header, Error *error);
// `header` must come from the same bytes. A damaged image gives STATUS_INPUT.
bool image_decode(const uint8_t *bytes, size_t size, const ImageHeader *header, const ImageRequest *request,
                  Image *image, Error *error);
void image_free(Image *image);

// Replaces the content of `file`. The pixels are grey or RGB, in H,W,C order.
bool image_encode(ImageKind kind, const uint8_t *pixels, Shape shape, Buffer *file, Error *error);
