// How the reader of each kind of weights file lists its tensors.
#pragma once

#include "formats/caffe_model.h"
#include "interop/weights.h"

// Where a tensor's values are. With none of the pointers, every value is `factor`.
typedef struct {
    const SafeTensor *stored;
    const CaffeBlob *blob; // times `factor`
    const float *values;
    float factor;
} WeightsOrigin;

// Lists the tensor "PREFIX.SUFFIX", or "PREFIX" if the suffix is NULL.
bool weights_add(Weights *weights, const char *prefix, const char *suffix, Dims dims, WeightsOrigin origin,
                 Error *error);
// Lists a layer's tensor under PyTorch's name for the role, whether or not the layer has it.
bool weights_add_role(Weights *weights, const Layer *layer, TensorRole role, Dims dims, WeightsOrigin origin,
                      Error *error);
