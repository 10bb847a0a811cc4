// What convolutions and dense layers share.
#pragma once

#include "net/type.h"

static inline bool layer_is_conv(const Layer *layer) {
    return layer->kind == LAYER_CONV || layer->kind == LAYER_DENSE;
}

// In training. False for other layers.
bool conv_runs_pass(const Net *net, const Layer *layer, ConvPass pass);

Buffer conv_forward_pass(Step *step, const Layer *layer, const Fusion *fusion);
Deferred conv_deferred_pass(Step *step, const Layer *layer, const Fusion *fusion);
void conv_backward_pass(Step *step, const Layer *layer, const Fusion *fusion, Buffer dy);
