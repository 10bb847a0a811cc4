// A layer's ONNX nodes, from a formula such as `Conv(x, weight, bias, strides=[2, 2], group=1)`. Its terms are:
//   Operator(inputs, attributes)   a node of operator set 13, with its inputs first
//   x, or x0, x1...                the layer's inputs
//   weight                         the layer's tensor of that name; left out if it has none
//   weight|1                       the same, or else that number for each channel
//   weight[c]                      the same, shaped so that Add and Mul match it with the input's channels
//   0.5   1.0*4   [2, 3]   [1.0]   a constant: one float, four of them, or a list of integers or of floats
//   _                              an input that is left out, before others
//   @7                             the output of layer 7, as [N, C, H, W]
//   sides(x)                       the height and width of a term, as two integers
//   y                              in a formula of several steps, parted by "; ", the result of the step before
// An attribute is `name=` and a float, which has a point, an integer, a list of integers, or a word. Commas have one
// space.
//
// An input is [N, C, H, W]. With TRAIT_FLATTENS it is [N, C], and with TRAIT_PER_PIXEL it may be either.
// A segmenter is exported with a free height and width only if no formula changes with them.
#pragma once

#include "formats/onnx.h"
#include "interop/model.h"

typedef struct {
    char text[NET_MAX_NAME + 96];
} OnnxName;

// What a layer yields. As in PyTorch, a dense layer's output is [N, C] and an image [N, C, H, W].
typedef struct {
    OnnxName name;
    size_t names; // that its layer has made
    bool flat;
    bool read, is_output;
    bool is_label; // it is the net's answer, or a loss compares it with the label
    bool is_mask;  // a head compares it with a mask, so it has the input's height and width
} OnnxValue;

typedef struct {
    const Model *model;
    ProtoWriter writer;
    OnnxValue *values;  // for each layer
    Pair size_steps;    // see free_sides.h
    const Layer *layer; // that is being written
    bool flat;          // its inputs are [N, C]
    bool is_output;     // its section's name is that of an output
    size_t names;       // made for it so far
    bool malformed;     // a formula was
} OnnxGraph;

// Each returns the name of its result.
OnnxName onnx_constant(OnnxGraph *graph, Dims dims, const float *values);
OnnxName onnx_formula(OnnxGraph *graph, const char *formula, const OnnxName *inputs, size_t input_count);
