// Any weights file (safetensors, .caffemodel, Leela Zero's) as named fp32 tensors in PyTorch's order.
#pragma once

#include "config/config.h"
#include "formats/safetensors.h"
#include "net/net.h"

typedef enum { WEIGHTS_SAFETENSORS, WEIGHTS_CAFFE, WEIGHTS_LEELAZ } WeightsKind;

// Judges by content. Any other file is refused with what it seems to be: a solver state, HDF5, a pickle, a config...
bool weights_kind(const char *path, WeightsKind *kind, Error *error);

// Call on the config (zeroed if there is none) before flags are applied. Leela Zero's files imply settings: the whole
// net if the config is empty, and `value_for = black` for version 2. Other kinds change nothing.
bool weights_complete_config(const char *path, Config *config, Error *error);

typedef struct {
    const char *name; // the net's name for it, or, where it has no place in the net, a name from the file
    Dims dims;        // may differ from those of the net's tensor of that name
} WeightsTensor;

typedef struct {
    WeightsKind kind;
    WeightsTensor *tensors; // without a checkpoint's `optimizer.*` and PyTorch's `*.num_batches_tracked`
    size_t count;
    const Safetensors *safetensors; // for its metadata and other tensors; NULL for the other kinds
    struct WeightsSource *source;
    const char *caffe_name; // of a .caffemodel's net; else NULL
} Weights;

// The net gives names to the tensors of formats that have none. A Leela Zero file of another size than the net's is
// refused. After a failure there is nothing to close. A checkpoint's checksum is the caller's to verify.
bool weights_open(Weights *weights, const char *path, const Net *net, Error *error);
// NULL if absent.
const WeightsTensor *weights_find(const Weights *weights, const char *name);
// Fills dims_count(&tensor->dims) values, and refuses any that is not finite.
bool weights_read(const Weights *weights, const WeightsTensor *tensor, float *values, Error *error);
void weights_close(Weights *weights);
