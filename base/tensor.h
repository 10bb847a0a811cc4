// Tensor shapes. On a device a tensor is dense and NHWC: element (n, y, x, c) is at ((n·h + y)·w + x)·c_count + c.
#pragma once

#include "base/common.h"

// The most elements in one tensor, batch included, so that 32-bit indices reach all of it.
#define TENSOR_MAX_ELEMENTS ((size_t)INT32_MAX)

// One record's extent. A vector is c×1×1.
typedef struct {
    size_t c, h, w;
} Shape;

// A kernel size, stride, padding or the like.
typedef struct {
    size_t h, w;
} Pair;

SHARED_INLINE size_t shape_pixels(Shape shape) {
    return shape.h * shape.w;
}

SHARED_INLINE size_t shape_size(Shape shape) {
    return shape.c * shape.h * shape.w;
}

SHARED_INLINE bool shape_equal(Shape a, Shape b) {
    return a.c == b.c && a.h == b.h && a.w == b.w;
}

SHARED_INLINE bool pair_equal(Pair a, Pair b) {
    return a.h == b.h && a.w == b.w;
}
