// Single values of a convolution's result, by its definition.
#pragma once

#include "device/operations.h"

enum { INPUT_PERIOD = 65521 }; // a prime, so that it lines up with no row

// Element i of a tensor is element i % INPUT_PERIOD of its array. That of the pass's result is not read.
typedef struct {
    const float *x, *weights, *y;
} PeriodicTensors;

typedef struct {
    double value;
    double typical; // the size that a sum of its terms usually has: the root of their squares
} ExactValue;

ExactValue exact_value(const ConvShape *shape, ConvPass pass, const PeriodicTensors *tensors, size_t index);
