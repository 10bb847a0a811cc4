// y = the sum of the inputs.
#include "net/builder.h"
#include "net/step.h"

static bool expand(Builder *builder, const void *values) {
    const Layer *layers = builder->net->layers, *first = &layers[builder->inputs[0]];
    for (size_t i = 1; i < builder->input_count; i++) {
        const Layer *other = &layers[builder->inputs[i]];
        if (!shape_equal(first->shape, other->shape))
            return fail_key(builder, "input",
                            "cannot add `%s` (" SHAPE_FORMAT ") and `%s` (" SHAPE_FORMAT
                            "); give them one shape, for example with a 1x1 `conv`",
                            layer_section_name(first), SHAPE_SIDES(first->shape), layer_section_name(other),
                            SHAPE_SIDES(other->shape));
    }
    return builder_expand_plain(builder, values);
}

static Buffer forward(Step *step, const Layer *layer, const Fusion *fusion) {
    (void)fusion;
    Buffer sum = step_value(step, layer->inputs[0]);
    for (size_t i = 1; i < layer->input_count; i++)
        sum = step_add(step, layer->shape, sum, step_value(step, layer->inputs[i]));
    return sum;
}

static void backward(Step *step, const Layer *layer, const Fusion *fusion, Buffer dy) {
    (void)fusion;
    for (size_t i = 0; i < layer->input_count; i++)
        step_give_gradient(step, layer->inputs[i], dy, true);
}

static void onnx(const Layer *layer, FILE *formula) {
    for (size_t i = 1; i < layer->input_count; i++)
        fputs("Add(", formula);
    fputs("x", formula);
    for (size_t i = 1; i < layer->input_count; i++)
        fprintf(formula, ", x%zu)", i);
}

const LayerType add_type = {
    .name = "add",
    .help = "The sum of two or more inputs of one shape.",
    .traits = TRAIT_SUM | TRAIT_SYMMETRIC | TRAIT_PER_PIXEL,
    .many_inputs = true,
    .expand = expand,
    .forward = forward,
    .backward = backward,
    .onnx = onnx,
};
