// Passes that work by channel over a tensor of rows × channels: batch norm, scales, pools, and what surrounds a
// convolution.
#pragma once

#include "gpu/context.h"

// For any of the passes that sum.
size_t channels_scratch_bytes(const Gpu *gpu, size_t rows, size_t channels);

// Fills in `columns`, and `x_channels` if that is 0.
void channels_affine(Gpu *gpu, size_t rows, size_t channels, AffineArguments arguments);
void channels_sum(Gpu *gpu, size_t rows, size_t channels, const void *x, float *sums, bool accumulate, void *scratch);
// moments[set] is as in MomentsOp. Scratch is as summing_bytes has it.
void channels_moments(Gpu *gpu, size_t sets, size_t rows, size_t channels, const void *x, float *moments,
                      void *scratch);
