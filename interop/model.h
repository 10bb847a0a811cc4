// A net with its values on the host: what the exporters read.
#pragma once

#include "data/data.h"
#include "formats/dims.h"
#include "net/net.h"

#include <string.h>

typedef struct {
    const Net *net;
    const Config *config;
    const BatchLayout *layout; // for the input's normalisation
    const Data *data;
    float *values; // each tensor in file order, at its offset; an exporter may change them
} Model;

static inline Dims tensor_dims(const NetTensor *tensor) {
    Dims dims = {.rank = tensor->rank};
    memcpy(dims.sizes, tensor->dims, tensor->rank * sizeof tensor->dims[0]);
    return dims;
}

// NULL if the layer has no such tensor.
static inline const float *model_values(const Model *model, const Layer *layer, size_t role) {
    const NetTensor *tensor = layer_tensor(model->net, layer, role);
    return tensor ? model->values + tensor->offset : NULL;
}

// Whether the net sees stored values as they are.
static inline bool model_takes_raw_input(const Model *model) {
    for (size_t c = 0; c < model->layout->data.shape.c; c++)
        if (model->layout->mean[c] != 0 || model->layout->scale[c] != 1)
            return false;
    return !model->layout->mean_image;
}
