// A layer's ONNX nodes, from a formula such as `Conv(x, weight, bias, strides=[2, 2], group=1)`. Its terms are:
//   Operator(inputs, attributes)   a node of operator set 13, with its inputs first
//   x, or x0, x1...                the layer's inputs
//   weight                         the layer's tensor of that name; left out if it has none
//   weight|1                       the same, or else that number for each channel
//   0.5   [2, 3]                   a constant: one float, or a list of integers
// An attribute is `name=` and a float, which has a point, an integer, or a list of integers. Commas have one space.
//
// An input is [N, C, H, W]. With TRAIT_FLATTENS it is [N, C], and with TRAIT_PER_PIXEL it may be either. A tensor has
// its shape in files, so a bias is [C]: to add it to an image, write `Add(x, Reshape(bias, [-1, 1, 1]))`.
#pragma once

#include "formats/onnx.h"
#include "interop/model.h"

typedef struct {
    char text[NET_MAX_NAME + 96];
} OnnxName;

typedef struct {
    const Model *model;
    ProtoWriter writer;
    const Layer *layer; // that is being written
    size_t names;       // made for it so far
    bool malformed;     // a formula was
} OnnxGraph;

// Each returns the name of its result.
OnnxName onnx_constant(OnnxGraph *graph, Dims dims, const float *values);
OnnxName onnx_formula(OnnxGraph *graph, const char *formula, const OnnxName *inputs, size_t input_count);
