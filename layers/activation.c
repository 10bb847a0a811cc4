// y = f(x), value by value: as a type of its own, and as the `activation` key of other types.
#include "net/builder.h"
#include "net/step.h"

const char *const activation_words[] = {ACTIVATION_NAMES};

const Option activation_options[] = {
    {"activation", OPTION_CHOICE, offsetof(ActivationOptions, kind), "none", .choices = activation_words,
     .help = "Applied to the section's output."},
    {"slope", OPTION_REAL, offsetof(ActivationOptions, slope), "0.01", 0, MAX_REAL,
     .help = "The factor of `leaky_relu` on negative values."},
    {0},
};

Activation section_activation(const Builder *builder, ActivationKind kind) {
    return (Activation){kind, kind == ACTIVATION_LEAKY_RELU ? (float)builder->activation.slope : 0};
}

bool add_activation(Builder *builder, const char *suffix, Activation activation) {
    const LayerType *const *type = layer_types;
    while ((*type)->kind != LAYER_ACTIVATION || (*type)->variant != (int)activation.kind)
        type++;
    const size_t input = builder_last(builder);
    Layer *layer = builder_add(builder, *type, suffix, &input, 1, builder_shape(builder, input));
    if (layer)
        layer->activation = activation;
    return layer != NULL;
}

static bool ends_leaky(const Builder *builder) {
    const Layer *last = &builder->net->layers[builder_last(builder)];
    return last->kind == LAYER_ACTIVATION && last->activation.kind == ACTIVATION_LEAKY_RELU;
}

bool add_section_activation(Builder *builder) {
    const ActivationKind kind = builder->activation.kind;
    if (kind != ACTIVATION_LEAKY_RELU && !ends_leaky(builder))
        builder_warn_unused(builder, "slope", "`activation = leaky_relu`");
    char suffix[16];
    snprintf(suffix, sizeof suffix, ".%s", activation_words[kind]);
    return kind == ACTIVATION_NONE || add_activation(builder, suffix, section_activation(builder, kind));
}

static bool expand(Builder *builder, const void *values) {
    (void)values;
    Layer *layer = builder_add_own(builder, builder_shape(builder, builder->inputs[0]));
    if (layer)
        layer->activation = section_activation(builder, (ActivationKind)builder->type->variant);
    return layer != NULL;
}

static Buffer forward(Step *step, const Layer *layer, const Fusion *fusion) {
    const Buffer x = step_value(step, layer->inputs[0]), y = step_tensor(step, layer->shape, x, NO_BUFFER);
    const ActivateOp op = {fusion->activation, step_count(step, layer->shape), step_address(step, x),
                           step_address(step, y)};
    STEP_CALL(step, activate, &op);
    return y;
}

Buffer activation_gradient(Step *step, Activation activation, size_t layer, Buffer dy) {
    if (activation.kind == ACTIVATION_NONE)
        return dy;
    const Layer *own = &step->net->layers[layer];
    const Buffer saved = step_saved(step, activation, layer);
    const Buffer dx = step_tensor(step, own->shape, dy, NO_BUFFER);
    const ActivateBackwardOp op = {.activation = activation,
                                   .count = step_count(step, own->shape),
                                   .saved = step_address(step, saved),
                                   .dy = step_address(step, dy),
                                   .dx = step_address(step, dx)};
    STEP_CALL(step, activate_backward, &op);
    return dx;
}

static void backward(Step *step, const Layer *layer, const Fusion *fusion, Buffer dy) {
    const Buffer dx = fusion->pool_masks ? dy : activation_gradient(step, fusion->activation, fusion->tail, dy);
    step_give_gradient(step, layer->inputs[0], dx, false);
}

#define ACTIVATION_TYPE(type_name, activation_kind, formula)                                            \
    {                                                                                                   \
        .name = (type_name), .help = (formula), .kind = LAYER_ACTIVATION, .variant = (activation_kind), \
        .expand = expand, .forward = forward, .backward = backward                                      \
    }

const LayerType relu_type = ACTIVATION_TYPE("relu", ACTIVATION_RELU, "max(x, 0).");
const LayerType leaky_relu_type = ACTIVATION_TYPE("leaky_relu", ACTIVATION_LEAKY_RELU, "x if x > 0, else `slope` · x.");
const LayerType tanh_type = ACTIVATION_TYPE("tanh", ACTIVATION_TANH, "tanh(x).");
const LayerType sigmoid_type = ACTIVATION_TYPE("sigmoid", ACTIVATION_SIGMOID, "1 / (1 + exp(−x)).");
const LayerType gelu_type = ACTIVATION_TYPE("gelu", ACTIVATION_GELU, "x · Φ(x), the exact form.");
const LayerType silu_type = ACTIVATION_TYPE("silu", ACTIVATION_SILU, "x · sigmoid(x).");
