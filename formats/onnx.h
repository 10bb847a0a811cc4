// Writing an ONNX model of operator set 13, with float tensors and a free batch size.
#pragma once

#include "formats/dims.h"
#include "formats/protobuf.h"

// Only these two lie outside the graph. Close the graph with proto_end(writer, the result).
void onnx_put_metadata(ProtoWriter *writer, const char *key, const char *value);
size_t onnx_begin_graph(ProtoWriter *writer, const char *producer);

// Whether an image's height and width are stated, free and those of the input, or free and others.
typedef enum { ONNX_SIDES_FIXED, ONNX_SIDES_OF_INPUT, ONNX_SIDES_UNKNOWN } OnnxSides;

// `record` leaves out the batch's axis.
void onnx_put_input(ProtoWriter *writer, const char *name, const Dims *record, OnnxSides sides);
void onnx_put_output(ProtoWriter *writer, const char *name, const Dims *record, OnnxSides sides);
void onnx_put_floats(ProtoWriter *writer, const char *name, const Dims *dims, const float *values);
void onnx_put_integers(ProtoWriter *writer, const char *name, size_t count, const int64_t *values);

// Nodes go in the order of computing. Put a node's inputs and attributes, then call proto_end(writer, the result).
size_t onnx_begin_node(ProtoWriter *writer, const char *operation, const char *output);
void onnx_node_input(ProtoWriter *writer, const char *name);
void onnx_node_text(ProtoWriter *writer, const char *name, const char *text);
void onnx_node_float(ProtoWriter *writer, const char *name, float value);
void onnx_node_integer(ProtoWriter *writer, const char *name, int64_t value);
void onnx_node_integers(ProtoWriter *writer, const char *name, size_t count, const int64_t *values);
