// Direct convolution: matrix products that read the windows in place. It serves every shape, dense layers included.
#pragma once

#include "cpu/kernels/algorithm.h"

size_t direct_gradient_floats(const GradientJob *job) PER_LEVEL(direct_gradient_floats);
void direct_gradient(const GradientJob *job) PER_LEVEL(direct_gradient);
