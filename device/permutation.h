// A PermuteOp in the terms that kernels walk through it.
#pragma once

#include "device/operations.h"

// The axes of y, with the distance that one step along each covers in x and in y. Axes of size 1 are left out, and
// those that stay neighbours are one; but at least one is left.
typedef struct {
    size_t rank, count;
    size_t sizes[PERMUTE_MAX_AXES], x_steps[PERMUTE_MAX_AXES], y_steps[PERMUTE_MAX_AXES];
    size_t x_last; // the axis that varies fastest in x
} Permutation;

Permutation permutation_of(const PermuteOp *op);
