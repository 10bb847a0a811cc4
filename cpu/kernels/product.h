// The matrix product at the heart of every convolution algorithm, on one thread and on operands that fit its cache.
#pragma once

#include "cpu/kernels/vector.h"

// What happens to a result on its way to memory: leaky_relu(result · scale[column] + bias[column] + residual, slope).
// Each pointer may be NULL. residual is laid out like the output, and may be the output.
typedef struct {
    const float *scale, *bias, *residual;
    float slope;
} Finish;

// The same for the part of the output that starts `offset` floats in, at `column`.
static inline Finish finish_from(const Finish *finish, size_t column, size_t offset) {
    return (Finish){finish->scale ? finish->scale + column : NULL, finish->bias ? finish->bias + column : NULL,
                    finish->residual ? finish->residual + offset : NULL, finish->slope};
}

INLINE Vec finish_vector(const Finish *finish, Vec value, size_t column, size_t offset, size_t left) {
    if (finish->scale)
        value *= load_up_to(finish->scale + column, left);
    if (finish->bias)
        value += load_up_to(finish->bias + column, left);
    if (finish->residual)
        value += load_up_to(finish->residual + offset, left);
    return finish->slope == 1 ? value : leaky_relu(value, splat(finish->slope));
}

// Memory that the caller will need next: `count` pieces of `length` floats, `stride` apart.
typedef struct {
    const float *first;
    size_t length, count, stride;
} Region;

static inline Region region_of(const float *first, size_t length) {
    return (Region){first, length, 1, length};
}

enum { MAX_REGIONS = 4 };

// C[i][j] = Σ A[i][k] · B[k][j], where k = s · run + r covers `segment_count` runs.
// Tables of offsets let A be a convolution's windows, read in place:
//   A[i][k] = a[(a_rows ? a_rows[i] : i · a_stride) + segments[s] + r · a_step]
//   B[k][j] = b[j / PANEL · b_panel + (b_segments ? b_segments[s] + r · b_stride : k · b_stride) + j % PANEL],
//             readable up to a whole vector of columns
//   C[i][j] = c[(c_rows ? c_rows[i] : i · c_stride) + j]
typedef struct {
    size_t rows, columns, run;
    size_t segment_count;
    const uint32_t *segments;
    const float *a;
    const uint32_t *a_rows;
    size_t a_stride, a_step;
    const float *b;
    const uint32_t *b_segments;
    size_t b_panel, b_stride;
    float *c;
    const uint32_t *c_rows;
    size_t c_stride;
    bool accumulate;      // adds what C held, before the finish
    const Finish *finish; // or NULL
    // Fetched into the cache, a little at a time, while the multipliers are busy.
    Region ahead[MAX_REGIONS];
} Product;

void multiply(const Product *product) PER_LEVEL(multiply);

// The b_stride of a packed B.
static inline size_t panel_width(size_t columns) {
    return min_size(round_up(columns, LANES), PANEL);
}

static inline size_t packed_floats(size_t depth, size_t columns) {
    return depth * round_up(columns, panel_width(columns));
}
