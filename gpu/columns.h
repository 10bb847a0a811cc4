// Lays out the kernels that give each thread a column, and their scratch.
#pragma once

#include "gpu/launch.h"

// For `sets` matrices of rows × channels, and the kernel whose first variant is given.
Columns columns_for(const Gpu *gpu, KernelId first_variant, size_t sets, size_t rows, size_t channels);
// The same with each column summed within one block, which takes no scratch.
Columns columns_in_blocks(const Gpu *gpu, size_t sets, size_t rows, size_t channels);

static inline size_t grid_blocks(Columns columns) {
    return (size_t)columns.sets * columns.column_blocks * columns.row_blocks;
}

// Scratch opens with [sets][2][channels] floats for the caller's use. The partial sums follow.
size_t summing_bytes(const Gpu *gpu, size_t sets, size_t rows, size_t channels);
Summing summing_in(const Gpu *gpu, void *scratch, Columns columns);
