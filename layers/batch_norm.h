// Batch norm as a part of other types' sections, and as the importers see it.
#pragma once

#include "layers/affine.h"
#include "net/builder.h"

// The places of its tensors after gamma and beta. It has the last only with `debias`.
enum { TENSOR_RUNNING_MEAN = TENSOR_BIAS + 1, TENSOR_RUNNING_VARIANCE, TENSOR_RUNNING_WEIGHT };

// Also a batch norm's settings.
typedef struct {
    double epsilon, update_rate, gamma_init, gamma_decay_mult;
    AffineKind affine;
    bool frozen, debias;
} NormOptions;

extern const SharedKeys norm_keys;

static inline const NormOptions *norm_settings(const Layer *norm) {
    return norm->settings;
}

// For a type that takes rate_keys too.
bool add_norm(Builder *builder, const char *suffix, size_t input, const NormOptions *options);
