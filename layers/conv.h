// What the sections of convolutions and dense layers share.
#pragma once

#include "net/builder.h"

typedef struct {
    size_t filters, groups;
    Pair kernel, stride, dilation;
    Sides pad;
    Pair output_pad; // of a transposed convolution
    bool bias, batch_norm;
    const char *algorithm;
} ConvOptions;

#define ALGORITHM_OPTION(Options)                                                                           \
    {                                                                                                       \
        "algorithm", OPTION_TEXT, offsetof(Options, algorithm), "auto",                                     \
            .help = "A family such as `direct`, `im2col` or `winograd`, or a full name from `ctrain time`." \
    }

// The keys that `conv` and `conv_transpose` word alike.
// clang-format off
#define CONV_LEADING_OPTIONS \
    {"filters", OPTION_SIZE, offsetof(ConvOptions, filters), NULL, 1, MAX_CHANNELS, \
     "Output channels; `classes` takes the number from the data.", .required = true}, \
    {"kernel", OPTION_PAIR, offsetof(ConvOptions, kernel), NULL, 1, MAX_SIDE, "The window, such as `3` or `1x7`.", \
     .required = true}
#define CONV_TRAILING_OPTIONS \
    {"dilation", OPTION_PAIR, offsetof(ConvOptions, dilation), "1", 1, MAX_SIDE, \
     .help = "The spacing between kernel elements."}, \
    {"groups", OPTION_SIZE, offsetof(ConvOptions, groups), "1", 1, MAX_CHANNELS, \
     .help = "Splits the input and output channels into this many separate convolutions."}, \
    {"batch_norm", OPTION_BOOL, offsetof(ConvOptions, batch_norm), "false", \
     .help = "Adds a batch norm, NAME.bn, before the activation."}, \
    {"bias", OPTION_BOOL, offsetof(ConvOptions, bias), .help = "Without this key, true unless there is a batch norm."}, \
    ALGORITHM_OPTION(ConvOptions)
// clang-format on

// The pixels that a window covers.
static inline Pair conv_span(Pair kernel, Pair dilation) {
    return (Pair){dilation.h * (kernel.h - 1) + 1, dilation.w * (kernel.w - 1) + 1};
}

bool check_groups(Builder *builder, size_t channels, const ConvOptions *options);
// For a type that takes init_keys and rate_keys.
bool add_conv(Builder *builder, const char *suffix, size_t input, const ConvOptions *options);
// Completes the last layer, a convolution or a dense layer that has its weights.
bool finish_conv(Builder *builder, const ConvShape *shape, bool bias, const char *algorithm);

// For a section of either kind, which takes norm_keys too. The first settles `bias`, and the second appends the batch
// norm, if there is one.
ConvOptions start_conv_section(const Builder *builder, const ConvOptions *keys);
bool finish_conv_section(Builder *builder, const ConvOptions *options);
