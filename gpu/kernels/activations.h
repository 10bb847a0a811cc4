// The formulas of device/activations.h on packs.
#pragma once

#include "gpu/kernels/packs.h"

#define IF_ABOVE(a, b, then, otherwise) ((a) > (b) ? (then) : (otherwise))
#define AT_LEAST(x, low) IF_ABOVE(low, x, low, x)
#define AT_MOST(x, high) IF_ABOVE(x, high, high, x)
#define exponential expf
#define hyperbolic_tangent tanhf

// As EACH_LANE, with a fixed length for the reason given at `widen`.
#define EACH_LANE_OF_PACK(i, lanes)         \
    UNROLL                                  \
    for (uint32_t i = 0; (i) < PACK; (i)++) \
        if ((i) < (lanes).width)

// It keeps a NaN, and a slope of 0 makes 0 of -infinity.
DEVICE_FUNCTION float leaky_relu(float x, float slope) {
    const float negative = slope == 0.0F ? 0.0F : x * slope;
    return x < 0.0F ? negative : x;
}

DEVICE_FUNCTION float sigmoid(float x) {
    return 1.0F / (1.0F + expf(-x));
}

// Φ(x)
DEVICE_FUNCTION float normal_distribution(float x) {
    return 0.5F * (1.0F + erff(x * 0.707106781F));
}

DEVICE_FUNCTION Pack activation_value(Activation activation, Pack pack, Lanes lanes) {
    const float slope = activation_parameter(activation);
#define VALUE_CASE(KIND, name, help, low, high, need, value, ...) \
    if (activation.kind == ACTIVATION_##KIND)                     \
        EACH_LANE_OF_PACK(i, lanes) {                             \
            const float x = pack.at[i];                           \
            pack.at[i] = value;                                   \
        }
    ACTIVATIONS(VALUE_CASE)
    return pack;
}

// `saved` is as in ActivateBackwardOp.
DEVICE_FUNCTION Pack activation_gradient(Activation activation, Pack saved, Pack pack, Lanes lanes) {
    const float slope = activation_parameter(activation);
#define GRADIENT_CASE(KIND, name, help, low, high, need, value, gradient, onnx) \
    if (activation.kind == ACTIVATION_##KIND)                                   \
        EACH_LANE_OF_PACK(i, lanes) {                                           \
            const float x = saved.at[i], y = x, dy = pack.at[i];                \
            (void)y;                                                            \
            pack.at[i] = gradient;                                              \
        }
    ACTIVATIONS(GRADIENT_CASE)
    return pack;
}
