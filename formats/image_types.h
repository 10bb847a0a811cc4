// The types that image.h and its codecs share.
#pragma once

#include "base/bytes.h"
#include "base/error.h"
#include "base/tensor.h"

enum { IMAGE_MAX_PIXELS = 1 << 27, IMAGE_MAX_FILE_BYTES = 1 << 29 };

typedef struct {
    size_t top, left, h, w;
} Rectangle;

typedef enum { IMAGE_JPEG, IMAGE_PNG, IMAGE_BMP, IMAGE_TIFF, IMAGE_WEBP, IMAGE_GIF, IMAGE_PNM } ImageKind;

// What shows through transparent pixels: white, unless the ink is itself near white, and then black; or always one of
// these; or the colours that they store.
typedef enum { ALPHA_AUTO, ALPHA_WHITE, ALPHA_BLACK, ALPHA_DROP } AlphaRule;

typedef struct {
    ImageKind kind;
    Pair size; // upright, as a viewer shows it
    bool grey;
    bool alpha;      // it may have transparent pixels
    bool lossy;      // a JPEG, or a WebP that is compressed like one
    bool deep;       // its samples have over 8 bits
    bool plain;      // a JPEG or PNG that is upright, 8-bit and opaque, and grey or RGB: every decoder reads it alike
    int orientation; // EXIF's, 1 to 8
    float stated_white; // of a deep file that says how many of its bits count, as a PNM's maxval does; otherwise 0
} ImageHeader;

// How samples become values. Zeroed, it gives RGB bytes, as a viewer shows them.
typedef struct {
    bool bgr;
    AlphaRule alpha;
    bool high_byte;    // 16-bit samples lose their lower 8 bits
    float white_level; // the deep sample that stands for white; with 0, each file is judged on its own
    float white;       // if not 0, the values are floats, neither rounded nor clipped, and white is this
} ImageStyle;

typedef struct {
    size_t channels; // 1 or 3
    ImageStyle style;
    // Both are permissions to save work, which a decoder may pass over. Zeroed, they ask for the whole image.
    Rectangle region; // only these pixels of the upright image are needed
    size_t shrink;    // the image may be smaller by a factor of up to this
    bool as_mask;     // for image_decode_mask alone
} ImageRequest;

// What deep samples span. Zeroed, it has seen none.
typedef struct {
    float least, most; // 0 lies between them
    bool fractions;    // some are floats
    bool own_low_byte; // some are no multiple of 257, as bytes that were widened to 16 bits are
} SampleRange;

// One pixel of a mask as its file holds it: a number or grey level, or MASK_COLOUR | 0xRRGGBB for any other colour.
typedef int32_t MaskValue;
enum { MASK_COLOUR = 1 << 30, PALETTE_COLOURS = 256 };

static inline MaskValue mask_colour(uint8_t red, uint8_t green, uint8_t blue) {
    return red == green && red == blue ? red : MASK_COLOUR | red << 16 | green << 8 | blue;
}

// Upright pixels in H,W,C order. Pixel (y, x) covers shrink × shrink pixels of the full image, from
// (shrink · (top + y), shrink · (left + x)). A zeroed Image is empty; decoding into a used one reuses its memory.
typedef struct {
    Shape shape;
    size_t top, left, shrink;
    bool floats;
    SampleRange range; // of a deep file that was judged on its own
    Bytes pixels, spare;
    // Of a mask whose pixels are indices: what each shows. Grey of under 8 bits counts as a palette too.
    size_t palette_size;
    MaskValue palette[PALETTE_COLOURS];
} Image;

void sample_range_add(SampleRange *range, SampleRange other);
// The top of the smallest scale that holds the samples: 1 for fractions, or that of 8, 10, 12, 14... bits.
float sample_range_white(SampleRange range);
