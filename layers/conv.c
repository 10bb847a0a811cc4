// y = x ⋆ weights + bias, with whatever its fusion adds.
#include "layers/conv.h"

#include "layers/batch_norm.h"
#include "layers/registry.h"
#include "layers/standardise.h"
#include "net/step.h"
#include "net/weights.h"

#include <strings.h>

static const Option options[] = {
    {"filters", OPTION_SIZE, offsetof(ConvOptions, filters), NULL, 1, MAX_CHANNELS,
     "Output channels; `classes` takes the number from the data.", .required = true},
    {"kernel", OPTION_PAIR, offsetof(ConvOptions, kernel), NULL, 1, MAX_SIDE, "The window, such as `3` or `1x7`.",
     .required = true},
    {"stride", OPTION_PAIR, offsetof(ConvOptions, stride), "1", 1, MAX_SIDE, .help = "The step between windows."},
    {"pad", OPTION_SIDES, offsetof(ConvOptions, pad), "0", 0, MAX_SIDE,
     "Zeros on each side: `1`, `1x2`, or top, left, bottom, right. `same` is dilation · (kernel − 1) / 2, rounded "
     "down.",
     .choices = pad_words},
    {"dilation", OPTION_PAIR, offsetof(ConvOptions, dilation), "1", 1, MAX_SIDE,
     .help = "The spacing between kernel elements."},
    {"groups", OPTION_SIZE, offsetof(ConvOptions, groups), "1", 1, MAX_CHANNELS,
     .help = "Splits the input and output channels into this many separate convolutions."},
    {"batch_norm", OPTION_BOOL, offsetof(ConvOptions, batch_norm), "false",
     .help = "Adds a batch norm, NAME.bn, before the activation."},
    {"bias", OPTION_BOOL, offsetof(ConvOptions, bias), .help = "Without this key, true unless there is a batch norm."},
    ALGORITHM_OPTION(ConvOptions),
    {0},
};

bool finish_conv(Builder *builder, const ConvShape *shape, bool bias, const char *algorithm) {
    Layer *layer = &builder->net->layers[builder_last(builder)];
    const InitOptions *init = builder_keys(builder, &init_keys);
    const RateOptions *rates = builder_keys(builder, &rate_keys);
    const ConvSettings settings = {*shape, .algorithm = strcasecmp(algorithm, "auto") == 0 ? NULL : algorithm};
    BUILDER_FINGERPRINT(builder, shape->kernel.h, shape->kernel.w, shape->stride.h, shape->stride.w, shape->pad.h,
                        shape->pad.w, shape->dilation.h, shape->dilation.w, shape->groups);
    layer->flops = 2 * (double)conv_weight_count(shape) * (double)shape_pixels(shape->out);
    if (init->kind == INIT_IDENTITY)
        builder->net->tensors[layer->tensors[TENSOR_WEIGHT]].filler.identity_outputs = shape->out.c / shape->groups;
    const Filler filler = {.centre = (float)rates->bias_init};
    return builder_set_settings(builder, &settings, sizeof settings) && (!bias || add_bias(builder, filler));
}

bool add_conv(Builder *builder, const char *suffix, size_t input, const ConvOptions *conv) {
    const Shape in = builder_shape(builder, input);
    const Pair span = {conv->dilation.h * (conv->kernel.h - 1) + 1, conv->dilation.w * (conv->kernel.w - 1) + 1};
    const Sides pad = builder_pad(builder, conv->pad, span, conv->stride);
    const Pair padded = {pad.start.h + in.h + pad.end.h, pad.start.w + in.w + pad.end.w};
    if (in.c % conv->groups || conv->filters % conv->groups)
        return fail_key(builder, "groups",
                        "%zu groups do not divide both %zu input channels and %zu filters; change one", conv->groups,
                        in.c, conv->filters);
    if (span.h > padded.h || span.w > padded.w)
        return fail_key(builder, "kernel",
                        "the kernel spans %zux%zu, more than its input of " SHAPE_FORMAT
                        " with padding; use a smaller kernel or more `pad`",
                        span.h, span.w, SHAPE_SIDES(in));
    const Shape out = {conv->filters, (padded.h - span.h) / conv->stride.h + 1,
                       (padded.w - span.w) / conv->stride.w + 1};
    const ConvShape shape = {0, in, out, conv->kernel, conv->stride, pad.start, conv->dilation, conv->groups};
    const size_t dims[] = {out.c, in.c / conv->groups, conv->kernel.h, conv->kernel.w};
    return builder_add(builder, &conv_type, suffix, &input, 1, out) &&
           add_weights(builder, LENGTH(dims), dims, conv->kernel.h * conv->kernel.w) &&
           finish_conv(builder, &shape, conv->bias, conv->algorithm);
}

static bool expand(Builder *builder, const void *values) {
    ConvOptions conv = *(const ConvOptions *)values;
    if (!builder_has(builder, "bias"))
        conv.bias = !conv.batch_norm;
    for (const Option *option = norm_keys.options; !conv.batch_norm && option->name; option++)
        builder_warn_unused(builder, option->name, "`batch_norm = true`");
    if (!add_conv(builder, "", builder->inputs[0], &conv) || !add_standardisation(builder))
        return false;
    if (conv.bias) // `bias_init` is then the bias's, and beta starts at 0
        ((RateOptions *)builder_keys(builder, &rate_keys))->bias_init = 0;
    return !conv.batch_norm || add_norm(builder, ".bn", builder_last(builder), builder_keys(builder, &norm_keys));
}

static ConvCall *calls_of(const Step *step, const Layer *layer, ConvPass pass) {
    return program_calls(step->program, step_index(step, layer), pass);
}

static Buffer new_workspace(Step *step, const Layer *layer, ConvPass pass) {
    return step_bytes(step, calls_workspace(calls_of(step, layer, pass)));
}

// What every pass starts with.
typedef struct {
    ConvShape shape;
    uint32_t algorithm;
    void *workspace;
} Setting;

static Setting setting_of(Step *step, const Layer *layer, ConvPass pass, Buffer workspace, bool accumulates) {
    ConvCall *calls = calls_of(step, layer, pass);
    Setting setting = {layer_conv(layer)->shape, 0, step_address(step, workspace)};
    setting.shape.batch = step->records;
    for (size_t size = 0; step->tracing && size < MICRO_SIZES; size++) {
        calls[size].time = step->program->arena.calls;
        calls[size].accumulates = accumulates;
    }
    if (!step->tracing)
        setting.algorithm = calls[step->records != step->program->sizes[0]].chosen->id;
    return setting;
}

// Unless `finishes`, the scale, bias and activation are left to the reader.
static Deferred convolve(Step *step, const Layer *layer, const Fusion *fusion, bool finishes) {
    const size_t channels = layer->shape.c;
    const Buffer x = step_value(step, layer->inputs[0]), residual = step_value(step, fusion->residual);
    const float *bias = step_weights(step, layer, TENSOR_BIAS);
    const Layer *norm = fusion->norm == NET_NONE ? NULL : &step->net->layers[fusion->norm];
    const Buffer folded = norm ? norm->type->fold(step, norm, bias) : NO_BUFFER;
    const PassWeights weights = pass_weights(step, layer);
    const Buffer y = step_tensor(step, layer->shape, NO_BUFFER, NO_BUFFER),
                 preactivation = step_preactivation(step, fusion);
    const Buffer moments = fusion->moments ? step_bytes(step, 2 * channels * sizeof(float)) : NO_BUFFER;
    const Deferred output = {y, folded, bias, fusion->activation};
    const Affine affine = step_affine(step, output, channels);
    const Setting setting = setting_of(step, layer, PASS_FORWARD, new_workspace(step, layer, PASS_FORWARD), false);
    ConvForwardOp op = {.shape = setting.shape,
                        .algorithm = setting.algorithm,
                        .workspace = setting.workspace,
                        .x = step_address(step, x),
                        .weights = pass_weights_address(step, layer, weights),
                        .residual = step_address(step, residual),
                        .y = step_address(step, y),
                        .moments = step_address(step, moments),
                        .narrow_weights = pass_narrow_weights_address(step, layer, weights),
                        .preactivation = step_address(step, preactivation)};
    if (finishes) {
        op.scale = affine.scale;
        op.bias = affine.shift;
        op.activation = fusion->activation;
    }
    STEP_CALL(step, conv_forward, &op);
    step_state(step, fusion->tail)->moments = moments;
    return output;
}

Buffer conv_forward_pass(Step *step, const Layer *layer, const Fusion *fusion) {
    return convolve(step, layer, fusion, true).x;
}

Deferred conv_deferred_pass(Step *step, const Layer *layer, const Fusion *fusion) {
    return convolve(step, layer, fusion, false);
}

// The operation always writes dweights, so frozen weights beside a bias that learns need a place for it. So do
// standardised weights, whose gradient is not yet that of the stored ones.
static Buffer spare_weight_gradient(Step *step, const Layer *layer) {
    const NetTensor *weights = &step->net->tensors[layer->tensors[TENSOR_WEIGHT]];
    if (weights->trainable && !layer_standardises(layer))
        return NO_BUFFER;
    const Buffer spare = step_bytes(step, weights->count * sizeof(float));
    step_zero(step, spare, weights->count * sizeof(float));
    return spare;
}

// One workspace for both gradients, if their algorithms copy dy into the same form; otherwise NO_BUFFER.
static Buffer shared_workspace(Step *step, const Layer *layer) {
    const ConvCall *first = calls_of(step, layer, PASS_WEIGHT_GRADIENT),
                   *second = calls_of(step, layer, PASS_DATA_GRADIENT);
    for (size_t size = 0; size < program_size_count(step->program); size++) {
        const ConvAlgorithm *a = first[size].chosen, *b = second[size].chosen;
        if (!a || !b || !a->dy_form || a->dy_form != b->dy_form)
            return NO_BUFFER;
    }
    return step_bytes(step, max_size(calls_workspace(first), calls_workspace(second)));
}

static void weight_gradient(Step *step, const Layer *layer, const Fusion *fusion, Buffer dy, Buffer shared) {
    const Buffer x = step_value(step, layer->inputs[0]), spare = spare_weight_gradient(step, layer);
    const Buffer workspace = shared ? shared : new_workspace(step, layer, PASS_WEIGHT_GRADIENT);
    const Setting setting = setting_of(step, layer, PASS_WEIGHT_GRADIENT, workspace, step->program->micro_batches > 1);
    const ConvWeightGradientOp op = {.shape = setting.shape,
                                     .algorithm = setting.algorithm,
                                     .workspace = setting.workspace,
                                     .x = step_address(step, x),
                                     .dy = step_address(step, dy),
                                     .dweights = spare ? step_address(step, spare)
                                                       : step_weight_gradient(step, layer, TENSOR_WEIGHT),
                                     .dbias = fusion->deferred ? NULL : step_weight_gradient(step, layer, TENSOR_BIAS),
                                     .accumulate = step->accumulate};
    STEP_CALL(step, conv_weight_gradient, &op);
    if (layer_standardises(layer) && layer_tensor(step->net, layer, TENSOR_WEIGHT)->trainable)
        standardise_backward_pass(step, layer, spare);
}

static void data_gradient(Step *step, const Layer *layer, Buffer dy, Buffer shared) {
    const LayerState *input = step_state(step, layer->inputs[0]);
    const bool accumulate = input->gradient != NO_BUFFER && !input->gradient_is_shared;
    const PassWeights weights = pass_weights(step, layer);
    const Buffer dx =
        accumulate ? input->gradient : step_tensor(step, layer_conv(layer)->shape.in, NO_BUFFER, NO_BUFFER);
    const Buffer workspace = shared ? shared : new_workspace(step, layer, PASS_DATA_GRADIENT);
    const Setting setting = setting_of(step, layer, PASS_DATA_GRADIENT, workspace, accumulate);
    const ConvDataGradientOp op = {.shape = setting.shape,
                                   .algorithm = setting.algorithm,
                                   .workspace = setting.workspace,
                                   .dy = step_address(step, dy),
                                   .weights = pass_weights_address(step, layer, weights),
                                   .dx = step_address(step, dx),
                                   .accumulate = accumulate,
                                   .narrow_weights = pass_narrow_weights_address(step, layer, weights),
                                   .dy_is_staged = shared != NO_BUFFER};
    STEP_CALL(step, conv_data_gradient, &op);
    if (!accumulate)
        step_give_gradient(step, layer->inputs[0], dx, false);
}

// The weight gradient comes first: it is often the input's last use, which makes room for the data gradient.
void conv_backward_pass(Step *step, const Layer *layer, const Fusion *fusion, Buffer dy) {
    if (!fusion->pool_masks)
        dy = step_activation_gradient(step, fusion->activation, fusion->tail, dy);
    const Buffer shared = shared_workspace(step, layer);
    if (layer_runs_pass(step->net, layer, PASS_WEIGHT_GRADIENT))
        weight_gradient(step, layer, fusion, dy, shared);
    if (layer_runs_pass(step->net, layer, PASS_DATA_GRADIENT))
        data_gradient(step, layer, dy, shared);
    step_give_gradient(step, fusion->residual, dy, step_state(step, fusion->tail)->gradient_is_shared);
}

static void onnx(const Layer *layer, FILE *formula) {
    const ConvShape *s = &layer_conv(layer)->shape;
    const Pair end = conv_pad_end(s);
    if (layer_standardises(layer))
        standardise_print_steps(layer, formula);
    fprintf(formula,
            "Conv(x, %s, bias, kernel_shape=[%zu, %zu], strides=[%zu, %zu], pads=[%zu, %zu, %zu, %zu], "
            "dilations=[%zu, %zu], group=%zu)",
            layer_standardises(layer) ? "y" : "weight", s->kernel.h, s->kernel.w, s->stride.h, s->stride.w, s->pad.h,
            s->pad.w, end.h, end.w, s->dilation.h, s->dilation.w, s->groups);
}

const LayerType conv_type = {
    .name = "conv",
    .help = "Cross-correlation with zero padding. Tensors: `weight` [filters, channels / groups, h, w] and `bias`.",
    .traits = TRAIT_CONVOLUTION | TRAIT_EPILOGUE,
    .options = options,
    .options_bytes = sizeof(ConvOptions),
    .shared_keys = {&init_keys, &rate_keys, &norm_keys, &standardise_keys},
    .tensors = {"weight", "bias", [TENSOR_GAIN] = "gain"},
    .expand = expand,
    .forward = conv_forward_pass,
    .defer = conv_deferred_pass,
    .backward = conv_backward_pass,
    .onnx = onnx,
};
