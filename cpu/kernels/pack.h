// Weights between their stored order and the order in which products read and write them.
#pragma once

#include "cpu/kernels/sweep.h"

// Part of a group's weights. Its matrix has a row for each (tap, channel), and the columns.
typedef struct {
    size_t group;
    Range channels, columns;
} WeightBlock;

// Writes the block's matrix with rows `stride` apart, and zeros up to a whole vector of columns.
void pack_weights(const Sweep *sweep, const float *weights, WeightBlock block, float *matrix, size_t stride)
    PER_LEVEL(pack_weights);

// The same as the panels of a Product's B, which have the width of those of all the sweep's columns.
void pack_panels(const Sweep *sweep, const float *weights, WeightBlock block, float *packed) PER_LEVEL(pack_panels);

// The way back, for a forward sweep's weight gradient. The matrix is readable up to a whole vector of columns.
void unpack_weights(const Sweep *sweep, const float *matrix, size_t stride, WeightBlock block, float *weights,
                    bool accumulate) PER_LEVEL(unpack_weights);

// Copies a matrix's rows, with zeros up to a whole vector of columns.
void pack_rows(const float *from, size_t from_stride, size_t rows, size_t columns, float *to, size_t to_stride)
    PER_LEVEL(pack_rows);

// total (+)= the sum of `parts` arrays of `count` floats that lie `stride` apart. total may be the first of them.
void sum_parts(const Cpu *cpu, const float *first, size_t stride, size_t parts, size_t count, float *total,
               bool accumulate) PER_LEVEL(sum_parts);
