// y = f(x), value by value: a type for each row of device/activations.h.
#include "net/builder.h"
#include "net/step.h"

#include <math.h>

static bool expand(Builder *builder, const void *values) {
    (void)values;
    return builder_add_activation(builder, "", builder->inputs[0], (ActivationKind)builder->type->variant);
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
    fprintf(formula, formulas[layer_activation(layer).kind], layer_activation(layer).slope);
}

#define DEFINE_TYPE(KIND, type_name, meaning, lowest, highest, ...)                                \
    const LayerType KIND##_type = {.name = (type_name),                                            \
                                   .help = (meaning),                                              \
                                   .traits = TRAIT_ACTIVATION | TRAIT_SYMMETRIC | TRAIT_PER_PIXEL, \
                                   .variant = ACTIVATION_##KIND,                                   \
                                   .low = (lowest),                                                \
                                   .high = (highest),                                              \
                                   .expand = expand,                                               \
                                   .forward = forward,                                             \
                                   .backward = backward,                                           \
                                   .onnx = onnx};
ACTIVATIONS(DEFINE_TYPE)
