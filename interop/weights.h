// An open weights file of any format, as named fp32 tensors in PyTorch's order.
#pragma once

#include "base/file.h"
#include "formats/caffe_model.h"
#include "formats/safetensors.h"
#include "net/net.h"

typedef enum { WEIGHTS_SAFETENSORS, WEIGHTS_CAFFE, WEIGHTS_LEELAZ } WeightsKind;

// Where a tensor's values are. With none of the pointers, every value is `factor`.
typedef struct {
    const SafeTensor *stored;
    const CaffeBlob *blob; // times `factor`
    const float *values;
    float factor;
} WeightsOrigin;

typedef struct {
    const char *name; // the net's name for it, or, where it has no place in the net, a name from the file
    Dims dims;        // may differ from those of the net's tensor of that name
    WeightsOrigin origin;
} WeightsTensor;

typedef struct {
    WeightsKind kind;
    char *path;
    WeightsTensor *tensors; // without a checkpoint's `optimizer.*` and PyTorch's `*.num_batches_tracked`
    size_t count, capacity;
    Safetensors *safetensors; // for its metadata and other tensors; NULL for the other kinds
    const char *stated_order; // "rgb" or "bgr" if ctrain exported this .caffemodel; otherwise NULL

    // What the origins point into.
    FILE *stream;
    FileContent content;
    CaffeModel caffe;
} Weights;

// Lists the tensor "PREFIX.SUFFIX", or "PREFIX" if the suffix is NULL.
bool weights_add(Weights *weights, const char *prefix, const char *suffix, Dims dims, WeightsOrigin origin,
                 Error *error);
// Lists a layer's tensor under PyTorch's name for the role, whether or not the layer has it.
bool weights_add_role(Weights *weights, const Layer *layer, size_t role, Dims dims, WeightsOrigin origin, Error *error);

// NULL if absent.
const WeightsTensor *weights_find(const Weights *weights, const char *name);
// Fills dims_count(&tensor->dims) values, and refuses any that is not finite.
bool weights_read(const Weights *weights, const WeightsTensor *tensor, float *values, Error *error);
void weights_close(Weights *weights);

// Adam's learning rate for fine-tuning filters with this mean absolute value.
double weights_fine_tuning_rate(double size);
