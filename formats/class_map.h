// A class number for each pixel, as a segmenter predicts it.
#pragma once

#include "base/error.h"
#include "base/tensor.h"

#include <stdio.h>

typedef struct {
    Pair size;
    bool wide;    // the pixels are uint16_t, for more than 256 classes; otherwise uint8_t
    void *pixels; // row by row
} ClassMap;

static inline size_t class_map_bytes(const ClassMap *map) {
    return map->size.h * map->size.w * (map->wide ? sizeof(uint16_t) : 1);
}

static inline size_t class_map_at(const ClassMap *map, size_t pixel) {
    return map->wide ? ((const uint16_t *)map->pixels)[pixel] : ((const uint8_t *)map->pixels)[pixel];
}

static inline void class_map_set(const ClassMap *map, size_t pixel, size_t label) {
    if (map->wide)
        ((uint16_t *)map->pixels)[pixel] = (uint16_t)label;
    else
        ((uint8_t *)map->pixels)[pixel] = (uint8_t)label;
}

// As a grey PNG of 8 or 16 bits, whose values are the class numbers. The message names no file.
bool class_map_write_png(const ClassMap *map, FILE *out, Error *error);
