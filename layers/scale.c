// y = x · weight + bias for each channel, with whatever its fusion adds.
#include "layers/scale.h"

#include "layers/affine.h"
#include "layers/power.h"
#include "net/weights.h"

#include <stdlib.h>
#include <string.h>

typedef struct {
    AffineKind affine;
    bool shared, learn, bare_name;
    NumberList factor, shift;
} ScaleOptions;

typedef struct {
    ScaleShape shape;
    float initial[]; // the weights, then the biases
} ScaleSettings;

static const char *const part_words[] = {
    [AFFINE_BOTH] = "both", [AFFINE_SHIFT] = "shift", [AFFINE_SCALE] = "scale", NULL};

static const Option options[] = {
    {"affine", OPTION_CHOICE, offsetof(ScaleOptions, affine), "both", .choices = part_words,
     .help = "Which of `weight` (`scale`) and `bias` (`shift`) it has."},
    {"shared", OPTION_BOOL, offsetof(ScaleOptions, shared), "false", .help = "One value serves all channels."},
    {"factor", OPTION_LIST, offsetof(ScaleOptions, factor), "1", -MAX_REAL, MAX_REAL,
     .help = "The initial weight: one number, or one for each channel."},
    {"shift", OPTION_LIST, offsetof(ScaleOptions, shift), "0", -MAX_REAL, MAX_REAL,
     .help = "The initial bias, likewise."},
    {"learn", OPTION_BOOL, offsetof(ScaleOptions, learn), "true",
     .help = "With `false`, `factor` and `shift` are constants, which no weights file changes. If each is one number, "
             "the layer has no tensors."},
    {"bare_name", OPTION_BOOL, offsetof(ScaleOptions, bare_name), "false",
     .help = "Its only tensor is named as the layer itself, like timm's `stages.0.blocks.0.gamma`."},
    {0},
};

static bool check_list(Builder *builder, const char *key, NumberList list, size_t count) {
    if (!option_check_list(builder->section, key, false, builder->error))
        return false;
    if (list.count == 1 || list.count == count)
        return true;
    if (count == 1)
        return fail_key(builder, key, "`%s` gives %zu numbers, but the layer has one value; write one", key,
                        list.count);
    return fail_key(builder, key, "`%s` gives %zu numbers for %zu channels; write one, or one for each channel", key,
                    list.count, count);
}

static bool check_keys(Builder *builder, const ScaleOptions *scale, size_t count) {
    if (!affine_scales(scale->affine))
        builder_warn_unused(builder, "factor", "`affine = both` or `scale`");
    if (!affine_shifts(scale->affine))
        builder_warn_unused(builder, "shift", "`affine = both` or `shift`");
    for (const Option *option = rate_keys.options; !scale->learn && option->name; option++)
        builder_warn_unused(builder, option->name, "`learn = true`");
    if (scale->learn && builder_has(builder, "bias_init"))
        return fail_key(builder, "bias_init",
                        "a `scale` layer takes its initial bias from `shift`; write that instead");
    if (scale->bare_name && scale->affine == AFFINE_BOTH)
        return fail_key(builder, "bare_name",
                        "`bare_name` can name only one tensor; add `affine = scale` or `affine = shift`");
    if (scale->bare_name && strcmp(builder->section->name, "__metadata__") == 0)
        return fail_key(builder, "bare_name", "cannot name a tensor, as safetensors files use that name; rename it");
    return check_list(builder, "factor", scale->factor, count) && check_list(builder, "shift", scale->shift, count);
}

static Filler filler_of(NumberList list, float *values) {
    number_list_read(list, values);
    return list.count == 1 ? (Filler){.centre = values[0]} : (Filler){.values = values};
}

static bool add_constant(Builder *builder, const ScaleOptions *scale) {
    if (builder_has(builder, "fresh") && !builder->common.fresh)
        return fail_key(builder, "fresh",
                        "asks for weights, but its constants come from the config alone; to take them from --weights, "
                        "write `lr_mult = 0` in place of `learn = false`");
    float factor = 1, shift = 0;
    if (affine_scales(scale->affine))
        number_list_read(scale->factor, &factor);
    if (affine_shifts(scale->affine))
        number_list_read(scale->shift, &shift);
    return add_power(builder, &(PowerOptions){factor, shift, 1});
}

static bool add_tensors(Builder *builder, const ScaleOptions *scale, size_t count, float *initial) {
    Net *net = builder->net;
    const size_t first = net->tensor_count;
    if (!scale->learn)
        *(RateOptions *)builder_keys(builder, &rate_keys) = (RateOptions){.bias_density = 1};
    if (affine_scales(scale->affine) && !add_factor(builder, count, filler_of(scale->factor, initial)))
        return false;
    if (affine_shifts(scale->affine) &&
        !add_shift(builder, count, filler_of(scale->shift, initial + scale->factor.count)))
        return false;
    for (size_t i = first; i < net->tensor_count; i++)
        net->tensors[i].constant = !scale->learn;
    if (scale->bare_name)
        net->tensors[first].name[strlen(builder->section->name)] = '\0';
    return true;
}

static bool expand(Builder *builder, const void *values) {
    const ScaleOptions *scale = values;
    const Shape shape = builder_shape(builder, builder->inputs[0]);
    const size_t count = scale->shared ? 1 : shape.c;
    if (!check_keys(builder, scale, count))
        return false;
    if (!scale->learn && scale->factor.count == 1 && scale->shift.count == 1)
        return add_constant(builder, scale);
    Layer *layer = builder_add(builder, builder->type, "", builder->inputs, 1, shape);
    if (!layer)
        return false;
    const size_t initial_bytes = (scale->factor.count + scale->shift.count) * sizeof(float);
    ScaleSettings *settings = layer->settings = calloc(1, sizeof *settings + initial_bytes);
    if (!settings)
        return fail_memory(builder->error);
    settings->shape = (ScaleShape){.shape = shape, .shared = scale->shared};
    if (!add_tensors(builder, scale, count, settings->initial))
        return false;
    const NetTensor *weight = layer_tensor(builder->net, layer, TENSOR_WEIGHT);
    layer->traits |= weight && weight->lr_mult > 0 ? TRAIT_CHEAP : 0; // its input is then kept in any case
    layer->traits |= scale->shared ? 0 : TRAIT_AFFINE | TRAIT_EPILOGUE | TRAIT_SYMMETRIC;
    builder_fingerprint(builder, settings->initial, scale->learn ? 0 : initial_bytes);
    return true;
}

static ScaleShape shape_of(const Step *step, const Layer *layer) {
    ScaleShape shape = *(const ScaleShape *)layer->settings;
    shape.batch = step->records;
    return shape;
}

Buffer scale_forward_pass(Step *step, const Layer *layer, const Fusion *fusion) {
    (void)fusion;
    const Buffer x = step_value(step, layer->inputs[0]), y = step_tensor(step, layer->shape, x, NO_BUFFER);
    const ScaleOp op = {.shape = shape_of(step, layer),
                        .x = step_address(step, x),
                        .weight = step_weights(step, layer, TENSOR_WEIGHT),
                        .bias = step_weights(step, layer, TENSOR_BIAS),
                        .y = step_address(step, y)};
    STEP_CALL(step, scale, &op);
    return y;
}

void scale_backward_pass(Step *step, const Layer *layer, const Fusion *fusion, Buffer dy) {
    const ScaleShape shape = shape_of(step, layer);
    const NetTensor *weight = layer_tensor(step->net, layer, TENSOR_WEIGHT);
    const bool reads_x = weight && (weight->trainable || shape.negative_only);
    const bool needs_dx = weight && step_needs_gradient(step, layer->inputs[0]); // without a weight, dy serves
    const Buffer x = step_value(step, reads_x ? layer->inputs[0] : NET_NONE);
    const Buffer dx = needs_dx ? step_tensor(step, layer->shape, dy, NO_BUFFER) : NO_BUFFER;
    if (needs_dx || layer_learns(step->net, layer)) {
        const ScaleBackwardOp op = {.shape = shape,
                                    .x = step_address(step, x),
                                    .dy = step_address(step, dy),
                                    .weight = step_weights(step, layer, TENSOR_WEIGHT),
                                    .dx = step_address(step, dx),
                                    .dweight = step_weight_gradient(step, layer, TENSOR_WEIGHT),
                                    .dbias = step_weight_gradient(step, layer, TENSOR_BIAS),
                                    .accumulate = step->accumulate,
                                    .scratch = step_scratch(step, step->device->operations.sums_scratch, layer->shape)};
        STEP_CALL(step, scale_backward, &op);
    }
    const bool shared = !weight && fusion->residual != NET_NONE;
    step_give_gradient(step, fusion->residual, dy, shared);
    step_give_gradient(step, layer->inputs[0], weight ? dx : dy, shared);
}

// Its coefficients are those of a batch norm with a mean of 0, and a variance and epsilon that make 1.
static Buffer fold(Step *step, const Layer *layer, const float *bias) {
    const size_t row_bytes = layer->shape.c * sizeof(float);
    const Buffer zeros = step_bytes(step, row_bytes), coefficients = affine_new_coefficients(step, layer);
    step_zero(step, zeros, row_bytes);
    const NormPrepareOp op = {.channels = layer->shape.c,
                              .epsilon = 1,
                              .gamma = step_weights(step, layer, TENSOR_WEIGHT),
                              .beta = step_weights(step, layer, TENSOR_BIAS),
                              .input_bias = bias,
                              .running_mean = step_address(step, zeros),
                              .running_variance = step_address(step, zeros),
                              .coefficients = step_address(step, coefficients)};
    STEP_CALL(step, norm_prepare, &op);
    return coefficients;
}

static Deferred defer(Step *step, const Layer *layer, const Fusion *fusion) {
    const Buffer x = step_value(step, layer->inputs[0]);
    LayerState *state = step_state(step, step_index(step, layer));
    if (state->kept == NO_BUFFER)
        state->kept = fold(step, layer, NULL);
    return (Deferred){.x = x, .coefficients = state->kept, .activation = fusion->activation};
}

static Buffer forward(Step *step, const Layer *layer, const Fusion *fusion) {
    if (fusion->tail == fusion->anchor)
        return scale_forward_pass(step, layer, fusion);
    const Buffer x = defer(step, layer, fusion).x;
    return affine_apply(step, layer, fusion, x, step_deferred(step, fusion->residual), NULL);
}

static void backward(Step *step, const Layer *layer, const Fusion *fusion, Buffer dy) {
    if (fusion->activation.kind == ACTIVATION_NONE)
        scale_backward_pass(step, layer, fusion, dy);
    else
        affine_backward(step, layer, fusion, dy);
}

void scale_print_steps(const Layer *layer, FILE *formula) {
    if (layer->tensors[TENSOR_WEIGHT] != NET_NONE)
        fputs("; Mul(y, weight[c])", formula);
    if (layer->tensors[TENSOR_BIAS] != NET_NONE)
        fputs("; Add(y, bias[c])", formula);
}

static void onnx(const Layer *layer, FILE *formula) {
    fputs("x", formula);
    scale_print_steps(layer, formula);
}

const LayerType scale_type = {
    .name = "scale",
    .help = "x · weight + bias for each channel. Tensors: `weight` and `bias`.",
    .traits = TRAIT_PER_PIXEL,
    .options = options,
    .options_bytes = sizeof(ScaleOptions),
    .shared_keys = {&rate_keys},
    .tensors = {"weight", "bias"},
    .expand = expand,
    .forward = forward,
    .backward = backward,
    .onnx = onnx,
    .defer = defer,
    .fold = fold,
};
