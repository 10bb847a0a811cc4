// The layer types of Caffe and its forks that ctrain imports.
#pragma once

#include "interop/caffe/layer_site.h"

// How a layer's bottoms and tops become sections.
typedef enum {
    ROLE_DATA,
    ROLE_MAP,        // one bottom, whose shape matters
    ROLE_JOIN,       // the same, with any number of bottoms
    ROLE_DENSE,      // one bottom, which it reads as a vector
    ROLE_PER_VALUE,  // one bottom of any shape
    ROLE_DROPOUT,    // the same, and it may be absent from a phase
    ROLE_ACTIVATION, // one bottom of any shape, whose `activation` it may become
    ROLE_BIAS,       // one bottom or two
    ROLE_SCALE,      // the same, and it may join the batch norm before it
    ROLE_AXPY,       // a product and a sum
    ROLE_CROP,       // two bottoms, of which the second gives only its shape
    ROLE_SLICE,      // a section for each top
    ROLE_RESHAPE,    // a section only where one is needed
    ROLE_SPLIT,      // only renames
    ROLE_SILENCE,
    ROLE_HEAD, // a loss or a metric
} LayerRole;

typedef struct {
    const char *type, *old_type; // as `layer` and `layers` spell it
    const char *settings;
    LayerRole role;
    void (*translate)(Translation *, LayerSite *); // or NULL
} CaffeLayerType;

// NULL if ctrain has no such layer. A layer without a type is refused.
const CaffeLayerType *take_layer_type(Translation *t, TextField *layer);
