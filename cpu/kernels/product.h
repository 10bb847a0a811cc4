// The matrix product at the heart of every convolution algorithm, on one thread and on operands that fit its cache.
#pragma once

#include "cpu/kernels/finish.h"
#include "cpu/kernels/prefetch.h"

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
    Region ahead[MAX_REGIONS];
    float *pairs; // unless NULL, scratch of pairs_floats, and A and B are rounded to bf16
} Product;

void multiply_fp32(const Product *product) PER_LEVEL(multiply_fp32);
void multiply_bf16(const Product *product) PER_LEVEL(multiply_bf16);

static inline void multiply(const Product *product) {
    (product->pairs ? multiply_bf16 : multiply_fp32)(product);
}

// Enough for any product that is no larger in each of these.
size_t pairs_floats(size_t rows, size_t columns, size_t segment_count, size_t run) PER_LEVEL(pairs_floats);

// The b_stride of a packed B.
static inline size_t panel_width(size_t columns) {
    return min_size(round_up(columns, LANES), PANEL);
}

static inline size_t packed_floats(size_t depth, size_t columns) {
    return depth * round_up(columns, panel_width(columns));
}
