// What the sections of convolutions and dense layers share.
#pragma once

#include "net/builder.h"

typedef struct {
    size_t filters, groups;
    Pair kernel, stride, dilation;
    Sides pad;
    bool bias, batch_norm;
    const char *algorithm;
} ConvOptions;

#define ALGORITHM_OPTION(Options)                                                                           \
    {                                                                                                       \
        "algorithm", OPTION_TEXT, offsetof(Options, algorithm), "auto",                                     \
            .help = "A family such as `direct`, `im2col` or `winograd`, or a full name from `ctrain time`." \
    }

// For a type that takes init_keys and rate_keys.
bool add_conv(Builder *builder, const char *suffix, size_t input, const ConvOptions *options);
// Completes the last layer, a convolution or a dense layer that has its weights.
bool finish_conv(Builder *builder, const ConvShape *shape, bool bias, const char *algorithm);
