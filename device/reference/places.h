// From an element's index in an NHWC tensor to its place, and back.
#pragma once

#include "base/tensor.h"

typedef struct {
    size_t n, y, x, c;
} Place;

static inline Place place_of(Shape shape, size_t index) {
    const size_t pixel = index / shape.c;
    return (Place){pixel / shape_pixels(shape), pixel / shape.w % shape.h, pixel % shape.w, index % shape.c};
}

// Coordinates before the start wrap around to huge numbers, so they are outside too.
static inline bool is_inside(Shape shape, Place place) {
    return place.y < shape.h && place.x < shape.w && place.c < shape.c;
}

static inline size_t index_of(Shape shape, Place place) {
    return ((place.n * shape.h + place.y) * shape.w + place.x) * shape.c + place.c;
}
