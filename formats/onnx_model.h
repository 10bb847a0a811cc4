// Reading an ONNX model's graph. The values of its tensors stay in the file; onnx_tensor.h reads them.
// Messages name no file: the caller prefixes it.
#pragma once

#include "base/error.h"
#include "base/region.h"
#include "formats/dims.h"
#include "formats/dtype.h"

#include <stdio.h>

enum {
    ONNX_MAX_NODES = 100000,
    ONNX_MAX_ATTRIBUTES = 256,        // of a node
    ONNX_MAX_FIELDS = 1 << 23,        // of protobuf, outside the tensors' values
    ONNX_MAX_GRAPH_BYTES = 128 << 20, // in memory, likewise
};
#define ONNX_MAX_FILE_BYTES ((uint64_t)INT32_MAX) // protobuf's own limit
#define ONNX_MAX_VALUES ((size_t)INT32_MAX)       // in a tensor

// Texts are never NULL unless a comment says so, and may hold any bytes but NUL.
// One of over 4 KiB is shortened, and ends in a digest that keeps it apart from others.
typedef struct {
    const char *name;
    Dims dims;
    Dtype dtype;
    // Where the values are: a plain array, or else the tensor's whole message.
    bool is_array;
    uint64_t offset, bytes;
    const char *location; // the other file that holds the array, or NULL
} OnnxTensor;

typedef struct {
    const char *name, *text;
    const OnnxTensor *tensor; // or NULL
    const double *numbers;
    size_t count;
} OnnxAttribute;

typedef struct {
    const char *name, *operation, *domain;
    const char *scopes;                         // the modules that it lies in, as PyTorch's newer exporter lists them
    const char *const *inputs, *const *outputs; // "" for one that is left out
    size_t input_count, output_count;
    const OnnxAttribute *attributes;
    size_t attribute_count;
} OnnxNode;

// An input or output of the graph.
typedef struct {
    const char *name;
    Dims dims; // a free size is 0; the rank is 0 if none is stated
} OnnxPort;

typedef struct {
    const char *key, *value;
} OnnxEntry;

typedef struct {
    FILE *stream; // borrowed
    const char *producer;
    int64_t operator_set;
    bool has_functions;
    const OnnxNode *nodes;
    const OnnxTensor *initializers;
    const OnnxPort *inputs, *outputs;
    const OnnxEntry *metadata;
    // From PyTorch's newer exporter: its whole list of the model's parameters and buffers, and for each value that it
    // has computed, the names of those that went into it.
    const char *signature;
    const OnnxEntry *folded;
    size_t node_count, initializer_count, input_count, output_count, metadata_count, folded_count;
    Region region;
} OnnxModel;

// After a failure there is nothing to free.
bool onnx_model_read(OnnxModel *model, FILE *stream, Error *error);
void onnx_model_free(OnnxModel *model);

// For a tensor's or a Cast's number of a type.
Dtype onnx_dtype(int64_t type);
// Both are NULL if it is absent.
const OnnxAttribute *onnx_attribute(const OnnxNode *node, const char *name);
const char *onnx_metadata(const OnnxModel *model, const char *key);
