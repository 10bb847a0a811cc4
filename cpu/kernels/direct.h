// Direct convolution: matrix products that read the windows in place. It serves every shape, dense layers included.
#pragma once

#include "cpu/kernels/algorithm.h"

size_t direct_gradient_floats(const GradientJob *job) PER_LEVEL(direct_gradient_floats);
void direct_gradient(const GradientJob *job) PER_LEVEL(direct_gradient);

// Both gradients at once, for 1×1 convolutions whose weights and their gradient fit a cache.
bool pointwise_suits(const ConvShape *shape) PER_LEVEL(pointwise_suits);
size_t pointwise_backward_floats(const BackwardJob *job) PER_LEVEL(pointwise_backward_floats);
void pointwise_backward(const BackwardJob *job) PER_LEVEL(pointwise_backward);
