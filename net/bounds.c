#include "net/bounds.h"

#include <math.h>

Bounds layer_bounds(const Net *net, size_t layer) {
    const Layer *source = &net->layers[layer];
    bool pooled = false;
    for (; layer_is(source, TRAIT_IDENTITY_IN_TESTS | TRAIT_POOL | TRAIT_MOVES);
         source = &net->layers[source->inputs[0]])
        pooled |= layer_is(source, TRAIT_POOL);
    const Activation activation = layer_activation(source);
    const double low = activation.kind == ACTIVATION_ELU ? -activation.slope : source->type->low;
    const double high = source->type->high;
    if (low == high || (isinf(low) && isinf(high)))
        return (Bounds){-INFINITY, INFINITY, NULL, pooled};
    return (Bounds){low, high, source, pooled};
}

float score_threshold(const Net *net, size_t layer, double probability) {
    const Bounds bounds = layer_bounds(net, layer);
    return (float)(bounds.low >= 0 && bounds.high <= 1 ? probability : log(probability) - log(1 - probability));
}
