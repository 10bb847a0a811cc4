// Transposes up to LANES × LANES floats in registers.
#pragma once

#include "cpu/kernels/vector.h"

// log2(LANES) perfect shuffles transpose a square.
INLINE void transpose_square(Vec rows[LANES]) {
    UNROLL for (size_t done = 1; done < LANES; done *= 2) {
        Vec next[LANES];
        UNROLL for (size_t i = 0; i < LANES / 2; i++)
            interleave(rows[i], rows[i + LANES / 2], &next[2 * i], &next[2 * i + 1]);
        UNROLL for (size_t i = 0; i < LANES; i++) rows[i] = next[i];
    }
}

// Reads `rows` × `columns`, and writes `columns` × `width`; lanes past `rows` are zero.
INLINE void transpose_tile(const float *from, size_t from_stride, size_t rows, size_t columns, float *to,
                           size_t to_stride, size_t width, bool accumulate) {
    Vec square[LANES];
    UNROLL for (size_t i = 0; i < LANES; i++) square[i] =
        i < rows ? load_up_to(from + i * from_stride, columns) : splat(0);
    transpose_square(square);
    UNROLL for (size_t i = 0; i < LANES; i++) {
        if (i < columns) {
            float *row = to + i * to_stride;
            store_up_to(row, accumulate ? square[i] + load_up_to(row, width) : square[i], width);
        }
    }
}
