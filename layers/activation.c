// y = f(x), value by value: a type for each row of device/activations.h.
#include "net/builder.h"
#include "net/step.h"

#include <math.h>

static bool append(Builder *builder, const LayerType *type, const char *suffix, size_t input) {
    const ActivationKind kind = (ActivationKind)type->variant;
    Activation activation = {kind, kind == ACTIVATION_LEAKY_RELU ? (float)builder->activation.slope : 0};
    if (kind == ACTIVATION_ELU)
        activation.slope = (float)builder->activation.alpha;
    if (!builder_add(builder, type, suffix, &input, 1, builder_shape(builder, input)))
        return false;
    BUILDER_FINGERPRINT(builder, activation.slope - (kind == ACTIVATION_ELU ? 1.0 : 0.0)); // 0 for a plain function
    return builder_set_settings(builder, &activation, sizeof activation);
}

static Buffer forward(Step *step, const Layer *layer, const Fusion *fusion) {
    const Buffer x = step_value(step, layer->inputs[0]), y = step_tensor(step, layer->shape, x, NO_BUFFER);
    const ActivateOp op = {fusion->activation, step_count(step, layer->shape), step_address(step, x),
                           step_address(step, y)};
    STEP_CALL(step, activate, &op);
    return y;
}

static void backward(Step *step, const Layer *layer, const Fusion *fusion, Buffer dy) {
    const Buffer dx = fusion->pool_masks ? dy : step_activation_gradient(step, fusion->activation, fusion->tail, dy);
    step_give_gradient(step, layer->inputs[0], dx, false);
}

#define FORMULA(KIND, name, help, low, high, need, value, gradient, formula) [ACTIVATION_##KIND] = (formula),

static void onnx(const Layer *layer, FILE *formula) {
    static const char *const formulas[] = {ACTIVATIONS(FORMULA)};
    const Activation activation = layer_activation(layer);
    if (activation.kind == ACTIVATION_ELU && activation.slope == 1) // ONNX's default
        fputs("Elu(x)", formula);
    else
        fprintf(formula, formulas[activation.kind], activation.slope);
}

#define DEFINE_TYPE(KIND, type_name, meaning, lowest, highest, ...)                                \
    const LayerType KIND##_type = {.name = (type_name),                                            \
                                   .help = (meaning),                                              \
                                   .traits = TRAIT_ACTIVATION | TRAIT_SYMMETRIC | TRAIT_PER_PIXEL, \
                                   .variant = ACTIVATION_##KIND,                                   \
                                   .low = (lowest),                                                \
                                   .high = (highest),                                              \
                                   .expand = builder_expand_appending,                             \
                                   .append = append,                                               \
                                   .forward = forward,                                             \
                                   .backward = backward,                                           \
                                   .onnx = onnx};
ACTIVATIONS(DEFINE_TYPE)
