// Batch norm's arithmetic on a block of pixels and one thread, for norm.c and for the convolutions that fuse a norm.
#pragma once

#include "cpu/kernels/channel_sums.h"

// Some channels of some pixels. The pointers in the structs below are to the first of them, also in rows of
// coefficients. Pixels lie `step` floats apart in tensors, and `own_step` in the caller's own buffers.
typedef struct {
    size_t pixels, channels;
    size_t step, own_step;
    size_t row; // floats between the rows of coefficients
    const float *coefficients;
    Activation activation;
    // Tensors are prefetched this many floats ahead. 0 is for convolutions, whose blocks are in the cache: then
    // norm_block_apply uses only x, y and slopes, and norm_block_gradient takes dy as g.
    size_t ahead;
} NormBlock;

// As NormApplyOp; all but x and y may be NULL. `slopes` gets the activation's derivative, and
// needs `ahead` to be 0. With any other `ahead`, y is laid out like a tensor.
typedef struct {
    const float *x, *residual, *residual_coefficients;
    float *preactivation;
    uint8_t *signs;
    float *y, *slopes; // the caller's own
    bool streaming;    // for y
} Normalise;

void norm_block_apply(const NormBlock *block, const Normalise *job) PER_LEVEL(norm_block_apply);

// A task's sums of g and of g · (x - mean). They are in float for a few pixels, and then move to its part in double.
typedef struct {
    float *rows; // [2][channels, rounded up to cache lines]
    double *totals;
    size_t channels, pixels;
} NormSums;

static inline size_t norm_sums_floats(size_t channels) {
    return 2 * round_up(channels, LINE_FLOATS);
}

// `rows` has norm_sums_floats.
NormSums norm_sums_start(ChannelSums sums, size_t part, float *rows) PER_LEVEL(norm_sums_start);
// After all channels of so many pixels have been added; and with `last` at the end of the task.
void norm_sums_advance(NormSums *sums, size_t pixels, bool last) PER_LEVEL(norm_sums_advance);
// After all tasks: writes what NormBackwardOp makes of the sums. Each output may be NULL.
void norm_sums_finish(const Cpu *cpu, ChannelSums sums, size_t pixels, const float *coefficients, float *means,
                      float *dgamma, float *dbeta, bool accumulate) PER_LEVEL(norm_sums_finish);

// g = dy · activation', where the derivative comes from `slopes`, `signs`, `saved` or x: the first that is not NULL.
typedef struct {
    const float *x, *dy, *saved;
    const uint8_t *signs;
    const float *slopes; // the caller's own
} Gate;

// Adds to the sums from `first_channel` on, and writes g unless that is NULL. It may be dy, and must be with slopes.
void norm_block_sum(const NormBlock *block, const Gate *gate, const NormSums *sums, size_t first_channel, float *g)
    PER_LEVEL(norm_block_sum);
// dx, the caller's own, from `means` as in NormBackwardOp. The activation is ReLU-like, and there are no slopes.
void norm_block_gradient(const NormBlock *block, const Gate *gate, const float *means, float *dx)
    PER_LEVEL(norm_block_gradient);
