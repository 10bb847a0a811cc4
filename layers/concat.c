// y = the inputs' channels, one input after another.
#include "net/builder.h"
#include "net/step.h"

static bool expand(Builder *builder, const void *values) {
    (void)values;
    const Layer *layers = builder->net->layers, *first = &layers[builder->inputs[0]];
    Shape out = first->shape;
    for (size_t i = 1; i < builder->input_count; i++) {
        const Layer *other = &layers[builder->inputs[i]];
        if (other->shape.h != out.h || other->shape.w != out.w)
            return fail_key(builder, "input",
                            "cannot join `%s` (" SHAPE_FORMAT ") and `%s` (" SHAPE_FORMAT
                            "); give them one height and width, for example with `pad = same`",
                            layer_section_name(first), SHAPE_SIDES(first->shape), layer_section_name(other),
                            SHAPE_SIDES(other->shape));
        out.c += other->shape.c;
    }
    return builder_add_own(builder, out) != NULL;
}

static Buffer forward(Step *step, const Layer *layer, const Fusion *fusion) {
    (void)fusion;
    const Buffer y = step_tensor(step, layer->shape, NO_BUFFER, NO_BUFFER);
    for (size_t i = 0, first = 0; i < layer->input_count; i++) {
        const size_t channels = step->net->layers[layer->inputs[i]].shape.c;
        const Buffer x = step_value(step, layer->inputs[i]);
        const CopyChannelsOp op = {.pixels = step->records * shape_pixels(layer->shape),
                                   .count = channels,
                                   .x_channels = channels,
                                   .y_channels = layer->shape.c,
                                   .y_first = first,
                                   .x = step_address(step, x),
                                   .y = step_address(step, y)};
        STEP_CALL(step, copy_channels, &op);
        first += channels;
    }
    return y;
}

static void backward(Step *step, const Layer *layer, const Fusion *fusion, Buffer dy) {
    (void)fusion;
    for (size_t i = 0, first = 0; i < layer->input_count; i++) {
        const Shape shape = step->net->layers[layer->inputs[i]].shape;
        if (step_needs_gradient(step, layer->inputs[i])) {
            const Buffer dx = step_tensor(step, shape, NO_BUFFER, NO_BUFFER);
            const CopyChannelsOp op = {.pixels = step->records * shape_pixels(shape),
                                       .count = shape.c,
                                       .x_channels = layer->shape.c,
                                       .x_first = first,
                                       .y_channels = shape.c,
                                       .x = step_address(step, dy),
                                       .y = step_address(step, dx)};
            STEP_CALL(step, copy_channels, &op);
            step_give_gradient(step, layer->inputs[i], dx, false);
        }
        first += shape.c;
    }
}

static void onnx(const Layer *layer, FILE *formula) {
    fputs("Concat(", formula);
    for (size_t i = 0; i < layer->input_count; i++)
        fprintf(formula, "x%zu, ", i);
    fputs("axis=1)", formula);
}

const LayerType concat_type = {
    .name = "concat",
    .help = "Joins two or more inputs of one height and width along their channels.",
    .traits = TRAIT_PER_PIXEL,
    .many_inputs = true,
    .expand = expand,
    .forward = forward,
    .backward = backward,
    .onnx = onnx,
};
