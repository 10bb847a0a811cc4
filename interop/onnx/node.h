// The graph's values by name, and the inputs, attributes and outputs of Importer.node.
#pragma once

#include "interop/onnx/view.h"

// At most one is set; none for an input that is left out, and after a failure.
typedef struct {
    const Constant *constant;
    const View *view;
} Value;

// What is known under a name.
typedef struct {
    bool defined;          // by the file
    bool needed;           // for the net's output
    bool varies;           // with the data
    Value value;           // once its node has been read
    const Value *sequence; // in its place, for a list of values
    size_t length;
    bool is_stack; // the list is a tensor's: see stack.h
} Slot;

// It lasts until the next call.
Slot *slot_of(Importer *importer, const char *name);

static inline bool value_exists(Value value) {
    return value.constant || value.view;
}

// As the graph has them, with the batch.
Dims value_dims(const Importer *importer, Value value);
// The dims hold as many values as it has; a view's must keep the samples apart.
Value value_reshape(Importer *importer, Value value, Dims dims);
Value value_of_rank(Importer *importer, Value value, size_t rank);

Value node_optional(Importer *importer, size_t input);
// These three refuse an input that is left out or of the other kind.
Value node_input(Importer *importer, size_t input);
const View *node_view(Importer *importer, size_t input);
const Constant *node_constant(Importer *importer, size_t input);
// NULL also if it is left out.
const Constant *node_optional_constant(Importer *importer, size_t input);
// An input that is to broadcast against one of `rank` axes. Before operator set 7, `axis` said where its axes lie.
Value node_operand(Importer *importer, size_t input, size_t rank);
void node_give(Importer *importer, size_t output, Value value);
// For a node with one output.
void node_give_view(Importer *importer, const View *view);
void node_give_constant(Importer *importer, const Constant *constant);

static inline bool is_operation(const OnnxNode *node, const char *operation) {
    return strcmp(node->operation, operation) == 0;
}

// Whether the values of this input count for the node's result, or only its shape or type.
static inline bool reads_values(const OnnxNode *node, size_t input) {
    return !is_operation(node, "Shape") && !is_operation(node, "Size") &&
           !(is_operation(node, "CastLike") && input == 1);
}

static inline bool node_is(const Importer *importer, const char *operation) {
    return is_operation(importer->node, operation);
}

#define NO_INPUT SIZE_MAX

// Later operator sets take as an input what earlier ones took as an attribute, so these two look for both.
// `attribute` may be NULL, and `input` NO_INPUT.
double node_number(Importer *importer, const char *attribute, size_t input, double otherwise);
// Each is clamped to ±2^53, which leaves room to add sizes. The count is 0 if there are none, and after a failure.
typedef struct {
    const int64_t *items;
    size_t count;
} Integers;
Integers node_integers(Importer *importer, const char *attribute, size_t input);
int64_t node_integer(Importer *importer, const char *attribute, int64_t otherwise);
// "" if it is absent.
const char *node_text(const Importer *importer, const char *attribute);

// Counts a negative axis from the end. After a failure the result is 0.
size_t node_axis(Importer *importer, int64_t axis, size_t rank);
// A set of them, as in view.h.
unsigned node_axes(Importer *importer, Integers axes, size_t rank);
// Refuses if the node would mix the samples of a batch by working along these axes of a view.
bool node_spares_batch(Importer *importer, unsigned axes);
