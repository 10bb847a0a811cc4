#include "interop/onnx/node.h"

#include "interop/onnx/parameters.h"

#include <math.h>

Slot *slot_of(Importer *importer, const char *name) {
    return importer_entry(importer, &importer->slots, name, strlen(name), sizeof(Slot));
}

Dims value_dims(const Importer *importer, Value value) {
    if (!value.view)
        return value.constant ? value.constant->dims : (Dims){0};
    Dims dims = value.view->dims;
    dims.sizes[0] *= importer->batch;
    return dims;
}

static bool refuse_mixing(Importer *importer) {
    return importer_refuse(importer,
                           "mixes the samples of a batch, which ctrain keeps apart; if the model does not mean "
                           "to, export it with a batch of 1");
}

Value value_reshape(Importer *importer, Value value, Dims dims) {
    if (!value.view)
        return (Value){.constant = constant_reshape(importer, value.constant, dims)};
    if ((dims.rank == 0 || dims.sizes[0] % importer->batch) && !refuse_mixing(importer))
        return (Value){0};
    dims.sizes[0] /= importer->batch;
    return dims_equal(&dims, &value.view->dims) ? value : (Value){.view = view_reshape(importer, value.view, dims)};
}

Value value_of_rank(Importer *importer, Value value, size_t rank) {
    return value_reshape(importer, value, dims_of_rank(value_dims(importer, value), rank));
}

Value node_optional(Importer *importer, size_t input) {
    const OnnxNode *node = importer->node;
    const Slot *slot =
        input < node->input_count && *node->inputs[input] ? slot_of(importer, node->inputs[input]) : NULL;
    if (slot && slot->is_stack && !value_exists(slot->value))
        refuse_mixing(importer);
    else if (slot && !value_exists(slot->value))
        importer_refuse(importer, "reads \"%.200s\", a further output of its node that ctrain does not compute",
                        node->inputs[input]);
    else if (slot && slot->value.constant && slot->value.constant->standardisation && reads_values(node, input) &&
             !node_is(importer, "Reshape") && !(node_is(importer, "Conv") && input == 1))
        importer_refuse(importer, "reads standardised weights, which only a convolution can have");
    return slot && !importer->failed ? slot->value : (Value){0};
}

Value node_input(Importer *importer, size_t input) {
    const Value value = node_optional(importer, input);
    if (!value_exists(value))
        importer_refuse(importer, "lacks its input number %zu, so the file is damaged; export it again", input + 1);
    return value;
}

const View *node_view(Importer *importer, size_t input) {
    const Value value = node_input(importer, input);
    return value.view
               ? value.view
               : importer_refuse(importer, "its input number %zu does not depend on the data, which ctrain needs here",
                                 input + 1);
}

const Constant *node_optional_constant(Importer *importer, size_t input) {
    const Value value = node_optional(importer, input);
    return !value.view ? value.constant
                       : importer_refuse(importer,
                                         "its input number %zu depends on the data, but ctrain needs a constant there",
                                         input + 1);
}

const Constant *node_constant(Importer *importer, size_t input) {
    return value_exists(node_input(importer, input)) ? node_optional_constant(importer, input) : NULL;
}

Value node_operand(Importer *importer, size_t input, size_t rank) {
    const Value value = node_input(importer, input);
    Dims dims = value_dims(importer, value);
    if (!value_exists(value) || !onnx_attribute(importer->node, "axis"))
        return value;
    for (const size_t axis = node_axis(importer, node_integer(importer, "axis", 0), rank); axis + dims.rank < rank;)
        dims.sizes[dims.rank++] = 1;
    return value_reshape(importer, value, dims);
}

void node_give(Importer *importer, size_t output, Value value) {
    const OnnxNode *node = importer->node;
    Slot *slot =
        output < node->output_count && *node->outputs[output] ? slot_of(importer, node->outputs[output]) : NULL;
    if (slot)
        slot->value = value;
}

void node_give_view(Importer *importer, const View *view) {
    node_give(importer, 0, (Value){.view = view});
}

void node_give_constant(Importer *importer, const Constant *constant) {
    node_give(importer, 0, (Value){.constant = constant});
}

static const Constant *numbers_of(Importer *importer, const char *name, size_t input, bool integer) {
    const OnnxAttribute *attribute = name ? onnx_attribute(importer->node, name) : NULL;
    return constant_load(
        importer, attribute ? constant_of_numbers(importer, (Dims){1, {attribute->count}}, attribute->numbers, integer)
                            : node_optional_constant(importer, input));
}

double node_number(Importer *importer, const char *attribute, size_t input, double otherwise) {
    const Constant *numbers = numbers_of(importer, attribute, input, false);
    if (numbers && constant_count(numbers) > 1)
        importer_refuse(importer, "has %zu numbers where ctrain takes one", constant_count(numbers));
    if (numbers && parameter_is_named(importer, numbers))
        importer->frozen = numbers->name;
    return numbers && constant_count(numbers) == 1 ? constant_at(numbers, 0) : otherwise;
}

Integers node_integers(Importer *importer, const char *attribute, size_t input) {
    const Constant *numbers = numbers_of(importer, attribute, input, true);
    const size_t count = numbers ? constant_count(numbers) : 0;
    int64_t *items = count ? importer_allocate(importer, count, sizeof *items) : NULL;
    for (size_t i = 0; items && i < count; i++)
        items[i] = (int64_t)fmax(fmin(constant_at(numbers, i), 0x1p53), -0x1p53);
    return (Integers){items, items ? count : 0};
}

int64_t node_integer(Importer *importer, const char *attribute, int64_t otherwise) {
    const Integers integers = node_integers(importer, attribute, NO_INPUT);
    return integers.count ? integers.items[0] : otherwise;
}

const char *node_text(const Importer *importer, const char *attribute) {
    const OnnxAttribute *found = onnx_attribute(importer->node, attribute);
    return found ? found->text : "";
}

size_t node_axis(Importer *importer, int64_t axis, size_t rank) {
    if (axis >= -(int64_t)rank && axis < (int64_t)rank)
        return (size_t)(axis < 0 ? axis + (int64_t)rank : axis);
    importer_refuse(importer, "names axis %lld of a tensor with %zu axes", (long long)axis, rank);
    return 0;
}

unsigned node_axes(Importer *importer, Integers axes, size_t rank) {
    unsigned set = 0;
    for (size_t i = 0; i < axes.count; i++)
        set |= 1U << node_axis(importer, axes.items[i], rank);
    return set;
}

bool node_spares_batch(Importer *importer, unsigned axes) {
    return !importer->failed && (!(axes & 1) || importer->batch == 1 || refuse_mixing(importer));
}
