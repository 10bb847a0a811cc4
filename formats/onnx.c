#include "formats/onnx.h"

#include "formats/onnx_fields.h"

enum { IR_VERSION = 7, OPERATOR_SET = 13 };

void onnx_put_metadata(ProtoWriter *writer, const char *key, const char *value) {
    const size_t entry = proto_begin(writer, MODEL_METADATA);
    proto_put_string(writer, ENTRY_KEY, key);
    proto_put_string(writer, ENTRY_VALUE, value);
    proto_end(writer, entry);
}

size_t onnx_begin_graph(ProtoWriter *writer, const char *producer) {
    proto_put_integer(writer, MODEL_IR_VERSION, IR_VERSION);
    proto_put_string(writer, MODEL_PRODUCER, producer);
    const size_t set = proto_begin(writer, MODEL_OPERATOR_SET);
    proto_put_integer(writer, SET_VERSION, OPERATOR_SET);
    proto_end(writer, set);
    const size_t graph = proto_begin(writer, MODEL_GRAPH);
    proto_put_string(writer, GRAPH_NAME, "net");
    return graph;
}

static void put_value(ProtoWriter *writer, uint32_t field, const char *name, const Dims *record, OnnxSides sides) {
    const size_t value = proto_begin(writer, field);
    proto_put_string(writer, VALUE_NAME, name);
    const size_t type = proto_begin(writer, VALUE_TYPE), tensor = proto_begin(writer, TYPE_TENSOR);
    proto_put_integer(writer, TYPE_ELEMENT, DATA_FLOAT);
    const size_t shape = proto_begin(writer, TYPE_SHAPE);
    for (size_t axis = 0; axis <= record->rank; axis++) {
        const size_t dim = proto_begin(writer, SHAPE_DIM);
        if (axis == 0)
            proto_put_string(writer, DIM_NAME, "batch");
        else if (axis == 1 || sides == ONNX_SIDES_FIXED)
            proto_put_integer(writer, DIM_VALUE, (int64_t)record->sizes[axis - 1]);
        else if (sides == ONNX_SIDES_OF_INPUT)
            proto_put_string(writer, DIM_NAME, axis == 2 ? "height" : "width");
        proto_end(writer, dim);
    }
    proto_end(writer, shape);
    proto_end(writer, tensor);
    proto_end(writer, type);
    proto_end(writer, value);
}

void onnx_put_input(ProtoWriter *writer, const char *name, const Dims *record, OnnxSides sides) {
    put_value(writer, GRAPH_INPUT, name, record, sides);
}

void onnx_put_output(ProtoWriter *writer, const char *name, const Dims *record, OnnxSides sides) {
    put_value(writer, GRAPH_OUTPUT, name, record, sides);
}

static void put_constant(ProtoWriter *writer, const char *name, const Dims *dims, int type, const void *data) {
    const size_t tensor = proto_begin(writer, GRAPH_INITIALIZER);
    for (size_t axis = 0; axis < dims->rank; axis++)
        proto_put_integer(writer, TENSOR_DIMS, (int64_t)dims->sizes[axis]);
    proto_put_integer(writer, TENSOR_TYPE, type);
    proto_put_string(writer, TENSOR_NAME, name);
    const size_t width = type == DATA_FLOAT ? sizeof(float) : sizeof(int64_t);
    proto_put_bytes(writer, TENSOR_RAW_DATA, data, dims_count(dims) * width);
    proto_end(writer, tensor);
}

void onnx_put_floats(ProtoWriter *writer, const char *name, const Dims *dims, const float *values) {
    put_constant(writer, name, dims, DATA_FLOAT, values);
}

void onnx_put_integers(ProtoWriter *writer, const char *name, size_t count, const int64_t *values) {
    put_constant(writer, name, &(Dims){1, {count}}, DATA_INT64, values);
}

size_t onnx_begin_node(ProtoWriter *writer, const char *operation, const char *output) {
    const size_t node = proto_begin(writer, GRAPH_NODE);
    proto_put_string(writer, NODE_OUTPUT, output);
    proto_put_string(writer, NODE_NAME, output);
    proto_put_string(writer, NODE_OPERATION, operation);
    return node;
}

void onnx_node_input(ProtoWriter *writer, const char *name) {
    proto_put_string(writer, NODE_INPUT, name);
}

static size_t begin_attribute(ProtoWriter *writer, const char *name, int kind) {
    const size_t attribute = proto_begin(writer, NODE_ATTRIBUTE);
    proto_put_string(writer, ATTRIBUTE_NAME, name);
    proto_put_integer(writer, ATTRIBUTE_KIND, kind);
    return attribute;
}

void onnx_node_text(ProtoWriter *writer, const char *name, const char *text) {
    const size_t attribute = begin_attribute(writer, name, HOLDS_TEXT);
    proto_put_string(writer, ATTRIBUTE_TEXT, text);
    proto_end(writer, attribute);
}

void onnx_node_float(ProtoWriter *writer, const char *name, float value) {
    const size_t attribute = begin_attribute(writer, name, HOLDS_FLOAT);
    proto_put_float(writer, ATTRIBUTE_FLOAT, value);
    proto_end(writer, attribute);
}

void onnx_node_integer(ProtoWriter *writer, const char *name, int64_t value) {
    const size_t attribute = begin_attribute(writer, name, HOLDS_INTEGER);
    proto_put_integer(writer, ATTRIBUTE_INTEGER, value);
    proto_end(writer, attribute);
}

void onnx_node_integers(ProtoWriter *writer, const char *name, size_t count, const int64_t *values) {
    const size_t attribute = begin_attribute(writer, name, HOLDS_INTEGERS);
    for (size_t i = 0; i < count; i++)
        proto_put_integer(writer, ATTRIBUTE_INTEGERS, values[i]);
    proto_end(writer, attribute);
}
