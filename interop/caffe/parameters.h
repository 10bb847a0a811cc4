// Caffe's fillers and `param` multipliers to a section's keys.
#pragma once

#include "interop/caffe/layer_site.h"

// Zeroed for a dense layer.
typedef struct {
    bool transposed;
    Pair kernel;
    size_t groups;
} WeightsForm;

// All of that for a convolution or a dense layer, whose output's shape is set.
void put_weights(Translation *t, LayerSite *site, WeightsForm form);
// The value of the settings' `filler`, for a tensor that ctrain starts at a constant of `least` or more. With another
// filler, the section asks for weights.
double take_constant_filler(Translation *t, LayerSite *site, double preset, double least);
// For the layer's first blob. The multiplier of the decay is left out if it is `decay_preset`.
void put_weight_multipliers(Translation *t, LayerSite *site, double decay_preset);
// For a bias of `count` values, which is the layer's blob number `blob`. `count` is 0 if unknown.
void put_bias(Translation *t, LayerSite *site, const char *filler_name, size_t blob, size_t count);
// Takes the same fields from a layer that has no bias.
void skip_bias(Translation *t, LayerSite *site);
