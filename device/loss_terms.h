// The kinds of loss, and the arithmetic that both devices' kernels share for them.
#pragma once

#include "device/batch.h"

#include <math.h>

// With K values a record, the terms are:
typedef enum {
    LOSS_SOFTMAX, // -Σ t' · log softmax(x), t' = (1 - smoothing) · t + smoothing / K; Σ t need not be 1
    LOSS_MSE,     // Σ (x - t)² / K
    LOSS_SIGMOID, // Σ (max(x, 0) - x·t + log(1 + exp(-|x|))) / K
    LOSS_L1,      // Σ |x - t| / K
    LOSS_HUBER,   // Σ h(x - t) / K, where h(d) = d² / 2 up to |d| = delta, and delta · (|d| - delta / 2) beyond
} LossKind;

// For the losses from LOSS_L1 on: what one value adds to the sum for d = x - t, and the derivative of that.
typedef struct {
    float value, slope;
} Penalty;

SHARED_INLINE Penalty distance_penalty(LossKind kind, float delta, float d) {
    const float sign = d > 0.0F ? 1.0F : d < 0.0F ? -1.0F : d;
    const float clipped = d > delta ? delta : d < -delta ? -delta : d;
    const Penalty l1 = {d * sign, sign}, huber = {clipped * (d - 0.5F * clipped), clipped};
    return kind == LOSS_L1 ? l1 : huber;
}

// The same for LOSS_SIGMOID with a weight: weight · t · log(1 + exp(-x)) + (1 - t) · log(1 + exp(x)).
SHARED_INLINE Penalty weighted_entropy(float x, float t, float weight) {
    const float small = expf(-fabsf(x)), tail = log1pf(small);
    const float positive = weight * t, negative = 1.0F - t;
    const Penalty above = {positive * tail + negative * (x + tail), (negative - positive * small) / (1.0F + small)};
    const Penalty below = {positive * (tail - x) + negative * tail, (negative * small - positive) / (1.0F + small)};
    return x > 0.0F ? above : below;
}

// What a record counts for in the mean of a softmax loss with class weights. `other` may be an ignored label.
SHARED_INLINE float label_weight(const float *weights, size_t classes, ClassLabel label) {
    return (1.0F - label.mix) * weights[label.label] +
           ((size_t)label.other < classes ? label.mix * weights[label.other] : 0.0F);
}
