#include "net/bounds.h"

#include <math.h>

static Bounds own_bounds(const Layer *layer) {
    if (layer->kind == LAYER_SOFTMAX)
        return (Bounds){.low = 0, .high = 1, .cause = layer};
    switch (layer->kind == LAYER_ACTIVATION ? layer->activation.kind : ACTIVATION_NONE) {
    case ACTIVATION_SIGMOID:
        return (Bounds){.low = 0, .high = 1, .cause = layer};
    case ACTIVATION_TANH:
        return (Bounds){.low = -1, .high = 1, .cause = layer};
    case ACTIVATION_RELU:
        return (Bounds){.low = 0, .high = INFINITY, .cause = layer};
    case ACTIVATION_GELU:
        return (Bounds){.low = -0.17, .high = INFINITY, .cause = layer};
    case ACTIVATION_SILU:
        return (Bounds){.low = -0.28, .high = INFINITY, .cause = layer};
    default:
        return (Bounds){.low = -INFINITY, .high = INFINITY};
    }
}

Bounds layer_bounds(const Net *net, size_t layer) {
    const Layer *source = &net->layers[layer];
    bool pooled = false;
    while (source->kind == LAYER_DROPOUT || source->kind == LAYER_MAX_POOL || source->kind == LAYER_AVG_POOL) {
        pooled |= source->kind != LAYER_DROPOUT;
        source = &net->layers[source->inputs[0]];
    }
    Bounds bounds = own_bounds(source);
    bounds.pooled = pooled;
    return bounds;
}
