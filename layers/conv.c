// y = x ⋆ weights + bias.
#include "layers/conv.h"

#include "layers/batch_norm.h"
#include "layers/conv_passes.h"
#include "layers/registry.h"
#include "layers/standardise.h"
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
