// y = (factor · x + shift)^exponent.
#include "layers/power.h"

#include "layers/registry.h"
#include "net/step.h"

static const Option options[] = {
    {"factor", OPTION_REAL, offsetof(PowerOptions, factor), "1", -MAX_REAL, MAX_REAL, .help = "Multiplies the input."},
    {"shift", OPTION_REAL, offsetof(PowerOptions, shift), "0", -MAX_REAL, MAX_REAL, .help = "Is added to that."},
    {"exponent", OPTION_REAL, offsetof(PowerOptions, exponent), "1", -MAX_REAL, MAX_REAL,
     .help = "Unless it is a whole number, a negative base gives NaN."},
    {0},
};

bool add_power(Builder *builder, const PowerOptions *power) {
    const PowerOp op = {
        .factor = (float)power->factor, .shift = (float)power->shift, .exponent = (float)power->exponent};
    Layer *layer =
        builder_add(builder, &power_type, "", builder->inputs, 1, builder_shape(builder, builder->inputs[0]));
    if (!layer)
        return false;
    if (op.exponent != 1) // its input is kept in any case
        layer->traits |= TRAIT_CHEAP;
    else if (op.factor == 1 && op.shift == 0)
        layer->traits |= TRAIT_IDENTITY | TRAIT_IDENTITY_IN_TESTS;
    BUILDER_FINGERPRINT(builder, op.factor, op.shift, op.exponent);
    return builder_set_settings(builder, &op, sizeof op);
}

static bool expand(Builder *builder, const void *values) {
    return add_power(builder, values);
}

static Buffer forward(Step *step, const Layer *layer, const Fusion *fusion) {
    (void)fusion;
    const Buffer x = step_value(step, layer->inputs[0]);
    if (layer_is(layer, TRAIT_IDENTITY))
        return x;
    const Buffer y = step_tensor(step, layer->shape, x, NO_BUFFER);
    PowerOp op = *(const PowerOp *)layer->settings;
    op.count = step_count(step, layer->shape);
    op.x = step_address(step, x);
    op.y = step_address(step, y);
    STEP_CALL(step, power, &op);
    return y;
}

static Buffer input_gradient(Step *step, const Layer *layer, Buffer dy) {
    const PowerOp *power = layer->settings;
    if (power->exponent == 1 && power->factor == 1)
        return dy;
    const Buffer x = step_value(step, power->exponent == 1 ? NET_NONE : layer->inputs[0]);
    const Buffer dx = step_tensor(step, layer->shape, dy, NO_BUFFER);
    const PowerBackwardOp op = {.count = step_count(step, layer->shape),
                                .factor = power->factor,
                                .shift = power->shift,
                                .exponent = power->exponent,
                                .x = step_address(step, x),
                                .dy = step_address(step, dy),
                                .dx = step_address(step, dx)};
    STEP_CALL(step, power_backward, &op);
    return dx;
}

static void backward(Step *step, const Layer *layer, const Fusion *fusion, Buffer dy) {
    (void)fusion;
    step_give_gradient(step, layer->inputs[0], input_gradient(step, layer, dy), false);
}

static void onnx(const Layer *layer, FILE *formula) {
    const PowerOp *power = layer->settings;
    fputs("x", formula);
    if (power->factor != 1)
        fprintf(formula, "; Mul(y, %.9e)", power->factor);
    if (power->shift != 0)
        fprintf(formula, "; Add(y, %.9e)", power->shift);
    if (power->exponent != 1)
        fprintf(formula, "; Pow(y, %.9e)", power->exponent);
}

const LayerType power_type = {
    .name = "power",
    .help = "(`factor` · x + `shift`)^`exponent`.",
    .traits = TRAIT_SYMMETRIC | TRAIT_PER_PIXEL,
    .options = options,
    .options_bytes = sizeof(PowerOptions),
    .expand = expand,
    .forward = forward,
    .backward = backward,
    .onnx = onnx,
};
