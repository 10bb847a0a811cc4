// y = x if x > 0, else x · weight, for each channel.
#include "layers/scale.h"
#include "net/weights.h"

typedef struct {
    bool shared;
} PreluOptions;

static const Option options[] = {
    {"shared", OPTION_BOOL, offsetof(PreluOptions, shared), "false", .help = "One slope serves all channels."},
    {0},
};

static bool append(Builder *builder, const LayerType *type, const char *suffix, size_t input) {
    const bool is_own = !*suffix;
    const ScaleShape shape = {.shape = builder_shape(builder, input),
                              .negative_only = true,
                              .shared = is_own && ((const PreluOptions *)builder->own_keys)->shared};
    Layer *layer = builder_add(builder, type, suffix, &input, 1, shape.shape);
    if (!layer || !builder_set_settings(builder, &shape, sizeof shape))
        return false;
    layer->traits |= shape.shared ? 0 : TRAIT_SYMMETRIC;
    const Filler filler = {.centre = builder_has(builder, "slope") ? (float)builder->activation.slope : 0.25F};
    if (is_own)
        return add_factor(builder, shape.shared ? 1 : shape.shape.c, filler);
    // As another section's activation, it learns at that section's rate and does not decay.
    const RateOptions *rates = builder_keys(builder, &rate_keys);
    return builder_add_tensor(builder, (NetTensor){.role = TENSOR_WEIGHT,
                                                   .rank = 1,
                                                   .dims = {shape.shape.c},
                                                   .lr_mult = rates ? (float)rates->lr_mult : 1,
                                                   .filler = filler});
}

static void onnx(const Layer *layer, FILE *formula) {
    (void)layer;
    fputs("PRelu(x, weight[c])", formula);
}

const LayerType prelu_type = {
    .name = "prelu",
    .help = "x if x > 0, else x times a slope that each channel learns, starting from `slope`. Tensor: `weight`. "
            "`activation = prelu` makes the layer NAME.prelu, which has the section's `lr_mult` and does not decay.",
    .traits = TRAIT_CHEAP | TRAIT_PER_PIXEL,
    .options = options,
    .options_bytes = sizeof(PreluOptions),
    .shared_keys = {&rate_keys},
    .tensors = {"weight"},
    .expand = builder_expand_appending,
    .append = append,
    .forward = scale_forward_pass,
    .backward = scale_backward_pass,
    .onnx = onnx,
};
