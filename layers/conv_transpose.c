// Each input pixel adds its channels times the weights to a window of the output. That is the data gradient of the
// convolution from the output to the input, so the layer runs that convolution's passes with their roles exchanged.
#include "layers/batch_norm.h"
#include "layers/conv.h"
#include "layers/conv_passes.h"
#include "net/weights.h"

static const Option options[] = {
    CONV_LEADING_OPTIONS,
    {"stride", OPTION_PAIR, offsetof(ConvOptions, stride), "1", 1, MAX_SIDE,
     .help = "The step between windows in the output, and so the factor on the size."},
    {"pad", OPTION_SIDES, offsetof(ConvOptions, pad), "0", 0, MAX_SIDE,
     "Pixels taken off each side of the output: `1`, `1x2`, or top, left, bottom, right. `same` makes the output "
     "`stride` times the input.",
     .choices = pad_words},
    {"output_pad", OPTION_PAIR, offsetof(ConvOptions, output_pad), "0", 0, MAX_SIDE,
     .help =
         "Further rows and columns at the bottom and right of the output. Unless given, `pad = same` chooses them."},
    CONV_TRAILING_OPTIONS,
    {0},
};

// `pad = same` takes off what the windows cover beyond their stride, the larger half first.
static void settle_padding(const Builder *builder, ConvOptions *conv, Pair span) {
    if (conv->pad.start.h != OPTION_PAIR_WORD)
        return;
    const Pair stride = conv->stride;
    const Pair half = {divide_up(max_size(span.h, stride.h) - stride.h, 2),
                       divide_up(max_size(span.w, stride.w) - stride.w, 2)};
    conv->pad = (Sides){half, half};
    if (!builder_has(builder, "output_pad"))
        conv->output_pad = (Pair){stride.h + 2 * half.h - span.h, stride.w + 2 * half.w - span.w};
}

static bool find_output_shape(Builder *builder, Shape in, const ConvOptions *conv, Pair span, Shape *out) {
    const Pair stride = conv->stride, extra = conv->output_pad, end = conv->pad.end;
    const Pair whole = {(in.h - 1) * stride.h + span.h + extra.h, (in.w - 1) * stride.w + span.w + extra.w};
    const Pair lost = {conv->pad.start.h + end.h, conv->pad.start.w + end.w};
    if (extra.h >= stride.h + end.h || extra.w >= stride.w + end.w)
        return fail_key(builder, "output_pad",
                        "an `output_pad` of %zux%zu adds a whole stride that no input reaches; use at most %zux%zu, or "
                        "a `pad` layer",
                        extra.h, extra.w, stride.h + end.h - 1, stride.w + end.w - 1);
    if (lost.h >= whole.h || lost.w >= whole.w)
        return fail_key(builder, "pad",
                        "takes %zu rows and %zu columns off an output of %zux%zu, which leaves nothing; here `pad` "
                        "makes the output smaller, so use less",
                        lost.h, lost.w, whole.h, whole.w);
    *out = (Shape){conv->filters, whole.h - lost.h, whole.w - lost.w};
    return true;
}

static bool expand(Builder *builder, const void *values) {
    ConvOptions conv = start_conv_section(builder, values);
    const Shape in = builder_shape(builder, builder->inputs[0]);
    const Pair span = conv_span(conv.kernel, conv.dilation);
    settle_padding(builder, &conv, span);
    Shape out;
    if (!check_groups(builder, in.c, &conv) || !find_output_shape(builder, in, &conv, span, &out))
        return false;
    const ConvShape shape = {0, out, in, conv.kernel, conv.stride, conv.pad.start, conv.dilation, conv.groups};
    const size_t dims[] = {in.c, out.c / conv.groups, conv.kernel.h, conv.kernel.w};
    Layer *layer = builder_add(builder, builder->type, "", builder->inputs, 1, out);
    if (!layer || !add_weights(builder, LENGTH(dims), dims, conv.kernel.h * conv.kernel.w) ||
        !finish_conv(builder, &shape, conv.bias, conv.algorithm))
        return false;
    ((ConvSettings *)layer->settings)->transposed = true;
    return finish_conv_section(builder, &conv);
}

static ScaleShape bias_shape(const Step *step, const Layer *layer) {
    return (ScaleShape){.batch = step->records, .shape = layer->shape};
}

static Buffer add_bias_to(Step *step, const Layer *layer, Buffer x) {
    const Buffer y = step_tensor(step, layer->shape, x, NO_BUFFER);
    const ScaleOp op = {.shape = bias_shape(step, layer),
                        .x = step_address(step, x),
                        .bias = step_weights(step, layer, TENSOR_BIAS),
                        .y = step_address(step, y)};
    STEP_CALL(step, scale, &op);
    return y;
}

static Buffer forward(Step *step, const Layer *layer, const Fusion *fusion) {
    (void)fusion;
    const Buffer x = step_value(step, layer->inputs[0]), y = step_tensor(step, layer->shape, NO_BUFFER, NO_BUFFER);
    const PassSetting setting =
        pass_setting(step, layer, PASS_FORWARD, pass_workspace(step, layer, PASS_FORWARD), false);
    const ConvDataGradientOp op = {.shape = setting.shape,
                                   .algorithm = setting.algorithm,
                                   .workspace = setting.workspace,
                                   .dy = step_address(step, x),
                                   .weights = step_weights(step, layer, TENSOR_WEIGHT),
                                   .dx = step_address(step, y),
                                   .narrow_weights = step_narrow_weights(step, layer)};
    STEP_CALL(step, conv_data_gradient, &op);
    return layer_tensor(step->net, layer, TENSOR_BIAS) ? add_bias_to(step, layer, y) : y;
}

static void bias_gradient(Step *step, const Layer *layer, Buffer dy) {
    const ScaleBackwardOp op = {.shape = bias_shape(step, layer),
                                .dy = step_address(step, dy),
                                .dbias = step_weight_gradient(step, layer, TENSOR_BIAS),
                                .accumulate = step->accumulate,
                                .scratch = step_scratch(step, step->device->operations.sums_scratch, layer->shape)};
    STEP_CALL(step, scale_backward, &op);
}

static void weight_gradient(Step *step, const Layer *layer, Buffer dy) {
    const Buffer x = step_value(step, layer->inputs[0]), workspace = pass_workspace(step, layer, PASS_WEIGHT_GRADIENT);
    const PassSetting setting =
        pass_setting(step, layer, PASS_WEIGHT_GRADIENT, workspace, step->program->micro_batches > 1);
    const ConvWeightGradientOp op = {.shape = setting.shape,
                                     .algorithm = setting.algorithm,
                                     .workspace = setting.workspace,
                                     .x = step_address(step, dy),
                                     .dy = step_address(step, x),
                                     .dweights = step_weight_gradient(step, layer, TENSOR_WEIGHT),
                                     .accumulate = step->accumulate};
    STEP_CALL(step, conv_weight_gradient, &op);
}

static void data_gradient(Step *step, const Layer *layer, Buffer dy) {
    const Buffer dx = step_tensor(step, layer_conv(layer)->shape.out, NO_BUFFER, NO_BUFFER);
    const Buffer workspace = pass_workspace(step, layer, PASS_DATA_GRADIENT);
    const PassSetting setting = pass_setting(step, layer, PASS_DATA_GRADIENT, workspace, false);
    const ConvForwardOp op = {.shape = setting.shape,
                              .algorithm = setting.algorithm,
                              .workspace = setting.workspace,
                              .x = step_address(step, dy),
                              .weights = step_weights(step, layer, TENSOR_WEIGHT),
                              .y = step_address(step, dx),
                              .narrow_weights = step_narrow_weights(step, layer)};
    STEP_CALL(step, conv_forward, &op);
    step_give_gradient(step, layer->inputs[0], dx, false);
}

static void backward(Step *step, const Layer *layer, const Fusion *fusion, Buffer dy) {
    (void)fusion;
    const NetTensor *bias = layer_tensor(step->net, layer, TENSOR_BIAS);
    if (bias && bias->trainable)
        bias_gradient(step, layer, dy);
    if (layer_runs_pass(step->net, layer, PASS_WEIGHT_GRADIENT))
        weight_gradient(step, layer, dy);
    if (layer_runs_pass(step->net, layer, PASS_DATA_GRADIENT))
        data_gradient(step, layer, dy);
}

static Footprint footprint(const Layer *layer, ImageAxis axis) {
    const ConvShape *s = &layer_conv(layer)->shape;
    const int64_t span = (int64_t)pair_along(conv_span(s->kernel, s->dilation), axis);
    const int64_t pad = (int64_t)pair_along(s->pad, axis);
    return (Footprint){.up = pair_along(s->stride, axis), .down = 1, .low = pad - (span - 1), .high = pad};
}

// The end's padding and `output_pad` count only by their difference. This spelling keeps the latter below the stride.
static void onnx(const Layer *layer, FILE *formula) {
    const ConvShape *s = &layer_conv(layer)->shape;
    const Pair end = conv_pad_end(s), span = conv_span(s->kernel, s->dilation);
    fprintf(formula,
            "ConvTranspose(x, weight, bias, kernel_shape=[%zu, %zu], strides=[%zu, %zu], pads=[%zu, %zu, %zu, %zu], "
            "output_padding=[%zu, %zu], dilations=[%zu, %zu], group=%zu)",
            s->kernel.h, s->kernel.w, s->stride.h, s->stride.w, s->pad.h, s->pad.w, end.h, end.w,
            s->pad.h + s->in.h + end.h - ((s->out.h - 1) * s->stride.h + span.h),
            s->pad.w + s->in.w + end.w - ((s->out.w - 1) * s->stride.w + span.w), s->dilation.h, s->dilation.w,
            s->groups);
}

const LayerType conv_transpose_type = {
    .name = "conv_transpose",
    .help =
        "A transposed convolution, as PyTorch's `ConvTranspose2d`; see [upsampling](#upsampling). Tensors: `weight` "
        "[channels, filters / groups, h, w] and `bias`.",
    .traits = TRAIT_CONVOLUTION,
    .options = options,
    .options_bytes = sizeof(ConvOptions),
    .shared_keys = {&init_keys, &rate_keys, &norm_keys},
    .tensors = {"weight", "bias"},
    .expand = expand,
    .forward = forward,
    .backward = backward,
    .onnx = onnx,
    .footprint = footprint,
};
