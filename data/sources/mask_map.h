// From what a set's masks store to the net's class numbers.
#pragma once

#include "base/key_table.h"
#include "device/batch.h"
#include "formats/image_types.h"

enum { NO_INDEX = -1, MID_GREY = 128 };

// One kind of pixel in a mask.
typedef struct {
    int32_t index;   // in the file's palette, or NO_INDEX
    MaskValue value; // what is stored, or what the palette shows for it
} Shade;

// The shade of a pixel of `mask` that holds `stored`. An index beyond the palette shows as black.
static inline Shade mask_shade(const Image *mask, MaskValue stored) {
    if (!mask->palette_size)
        return (Shade){NO_INDEX, stored};
    return (Shade){stored, (size_t)stored < mask->palette_size ? mask->palette[stored] : 0};
}

static inline MaskValue shade_value(Shade shade, bool by_index) {
    return by_index && shade.index != NO_INDEX ? shade.index : shade.value;
}

static inline uint64_t shade_key(Shade shade) {
    return (uint64_t)(uint32_t)shade.index << 32 | (uint32_t)shade.value;
}

typedef struct {
    Shade shade;
    MaskLabel label; // once the set's classes are settled
    uint64_t pixels;
    uint64_t flat;  // those that are like their four neighbours, and so on no edge
    uint64_t first; // the number of the first record that has it
    uint64_t masks; // that have it
} ShadeTally;

// Every shade of a set. Zeroed, it is empty.
typedef struct {
    KeyTable shades; // from shade_key to ShadeTally
} MaskMap;

static inline ShadeTally *mask_map_tally(const MaskMap *map, size_t number) {
    return (ShadeTally *)map->shades.values.data + number;
}

// Replaces each pixel by its MaskLabel. The message names no place.
bool mask_map_apply(const MaskMap *map, const Image *mask, Error *error);

// "7", or "128,64,128" for a colour.
typedef struct {
    char text[16];
} MaskValueText;
MaskValueText mask_value_text(MaskValue value);
// The same, but a grey is a colour too.
MaskValueText mask_colour_text(MaskValue value);
