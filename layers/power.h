// The power layer, as which a constant `scale` also runs.
#pragma once

#include "net/builder.h"

typedef struct {
    double factor, shift, exponent;
} PowerOptions;

// Appends it as the section's own layer.
bool add_power(Builder *builder, const PowerOptions *power);
