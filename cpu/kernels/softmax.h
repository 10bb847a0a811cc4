#pragma once

#include "cpu/kernels/vector.h"

// Writes softmax(x), and returns log Σ exp(x).
double softmax_row(const float *x, size_t count, float *y) PER_LEVEL(softmax_row);
