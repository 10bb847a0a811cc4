// A layer's ONNX nodes, from a formula such as `Conv(x, weight, bias, strides=[2, 2], group=1)`. Its terms are:
//   Operator(inputs, attributes)   a node of operator set 13, with its inputs first
//   x, or x0, x1...                the layer's inputs
//   weight                         the layer's tensor of that name; left out if it has none
//   weight|1                       the same, or else that number for each channel
//   weight[c]                      the same, shaped so that Add and Mul match it with the input's channels
//   0.5   1.0*4   [2, 3]           a constant: one float, four of them, or a list of integers
//   y                              in a formula of several steps, parted by "; ", the result of the step before
// An attribute is `name=` and a float, which has a point, an integer, a list of integers, or a word. Commas have one
// space.
//
// An input is [N, C, H, W]. With TRAIT_FLATTENS it is [N, C], and with TRAIT_PER_PIXEL it may be either.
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
    bool flat;          // its inputs are [N, C]
    bool is_output;     // its section's name is that of an output
    size_t names;       // made for it so far
    bool malformed;     // a formula was
} OnnxGraph;

// Each returns the name of its result.
OnnxName onnx_constant(OnnxGraph *graph, Dims dims, const float *values);
OnnxName onnx_formula(OnnxGraph *graph, const char *formula, const OnnxName *inputs, size_t input_count);
