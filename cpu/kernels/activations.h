// The formulas of device/activations.h on vectors.
#pragma once

#include "cpu/kernels/vector_math.h"
#include "device/activations.h"

// Any of the four may be a number.
#define IF_ABOVE(a, b, then, otherwise) \
    if_above((a) - (Vec){0}, (b) - (Vec){0}, (then) - (Vec){0}, (otherwise) - (Vec){0})
#define AT_LEAST(x, low) at_least(x, splat(low))
#define AT_MOST(x, high) at_most(x, splat(high))

INLINE Vec activation_value(Activation activation, Vec x) {
    const Vec slope = splat(activation_parameter(activation));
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
    const Vec slope = splat(activation_parameter(activation)), x = saved, y = saved;
#define GRADIENT_CASE(KIND, name, help, low, high, need, value, gradient, onnx) \
    case ACTIVATION_##KIND:                                                     \
        return gradient;
    switch (activation.kind) {
        ACTIVATIONS(GRADIENT_CASE)
    default:
        return dy;
    }
}

// The same from the function's input.
INLINE Vec activation_gradient_at(Activation activation, Vec x, Vec dy) {
    return activation_gradient(activation,
                               activation_need(activation) == NEEDS_OUTPUT ? activation_value(activation, x) : x, dy);
}

// The first two on arrays, which is faster: each function has a loop of its own. y may be x.
// With `streaming`, y is whole aligned vectors, and is written as by `stream`.
// Meanwhile `count` floats from `next` are prefetched, so that the caller's next loads need not wait for memory.
void activate_floats(Activation activation, const float *x, float *y, size_t count, bool streaming, const float *next)
    PER_LEVEL(activate_floats);
// As in ActivateBackwardOp.
void activate_floats_backward(Activation activation, const float *saved, const float *dy, float *dx, size_t count,
                              const float *next) PER_LEVEL(activate_floats_backward);
