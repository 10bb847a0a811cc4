// The formulas of device/activations.h on vectors.
#pragma once

#include "cpu/kernels/vector_math.h"
#include "device/activations.h"

// Any of the four may be a number.
#define IF_ABOVE(a, b, then, otherwise) \
    if_above((a) - (Vec){0}, (b) - (Vec){0}, (then) - (Vec){0}, (otherwise) - (Vec){0})

INLINE Vec activation_value(Activation activation, Vec x) {
    const Vec slope = splat(activation_slope(activation));
#define VALUE_CASE(KIND, name, help, low, high, need, value, ...) \
    case ACTIVATION_##KIND:                                       \
        return value;
    switch (activation.kind) {
        ACTIVATIONS(VALUE_CASE)
    default:
        return x;
    }
}

// `saved` is as in ActivateBackwardOp.
INLINE Vec activation_gradient(Activation activation, Vec saved, Vec dy) {
    const Vec slope = splat(activation_slope(activation)), x = saved, y = saved;
#define GRADIENT_CASE(KIND, name, help, low, high, need, value, gradient, onnx) \
    case ACTIVATION_##KIND:                                                     \
        return gradient;
    switch (activation.kind) {
        ACTIVATIONS(GRADIENT_CASE)
    default:
        return dy;
    }
}
