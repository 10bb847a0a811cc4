// The part of a pretrained classifier that a U-Net builds on.
#pragma once

#include "cli/init/base_net.h"

enum { ENCODER_MAX_STAGES = 7 };

typedef struct {
    const char *name; // of the section that ends it
    size_t stride;    // a power of 2
} EncoderStage;

// The names last as long as the BaseNet.
typedef struct {
    EncoderStage stages[ENCODER_MAX_STAGES]; // one for each size of map, the largest first
    size_t count;
    const char *rest; // the first section after the last stage; or NULL
    bool is_exact;    // each map is the input over its stride, which is not so where convolutions lack padding
} Encoder;

bool encoder_find(const BaseNet *base, Encoder *encoder, Error *error);
