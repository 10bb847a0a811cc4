// The range to which an activation or a softmax holds a layer's values.
#pragma once

#include "net/net.h"

typedef struct {
    double low, high;   // infinite where there is no bound
    const Layer *cause; // NULL if there is neither
    bool pooled;        // a pool lies between
} Bounds;

// As in tests. It looks back through dropout, pooling and layers that only move values.
Bounds layer_bounds(const Net *net, size_t layer);
// The value at which a layer's single score stands for this probability. Scores that may leave [0, 1] are logits.
float score_threshold(const Net *net, size_t layer, double probability);
