// y = gamma · (x - mean) / sqrt(variance + epsilon) + beta, with the statistics of a part of one record.
#include "layers/group_norm.h"

#include "layers/affine.h"
#include "layers/scale.h"
#include "net/weights.h"

typedef enum { OVER_GROUP, OVER_CHANNEL, OVER_PIXEL } Extent;

typedef struct {
    size_t groups;
    double epsilon, gamma_init;
    AffineKind affine;
} GroupNormOptions;

// The first is the group norm's alone.
static const Option options[] = {
    {"groups", OPTION_SIZE, offsetof(GroupNormOptions, groups), NULL, 1, MAX_CHANNELS,
     "The number of groups, each of neighbouring channels.", .required = true},
    {"epsilon", OPTION_REAL, offsetof(GroupNormOptions, epsilon), "1e-5", 1e-30, MAX_REAL,
     .help = "Added to the variance."},
    {"affine", OPTION_CHOICE, offsetof(GroupNormOptions, affine), "both", .choices = affine_words,
     .help = "Which of gamma (`scale`) and beta (`shift`) it has."},
    {"gamma_init", OPTION_REAL, offsetof(GroupNormOptions, gamma_init), "1", -MAX_REAL, MAX_REAL,
     .help = "The initial value of gamma."},
    {0},
};

static bool expand(Builder *builder, const void *values) {
    const GroupNormOptions *norm = values;
    const RateOptions *rates = builder_keys(builder, &rate_keys);
    const Extent extent = (Extent)builder->type->variant;
    const Shape in = builder_shape(builder, builder->inputs[0]);
    const size_t groups[] = {[OVER_GROUP] = norm->groups, [OVER_CHANNEL] = in.c, [OVER_PIXEL] = 1};
    const GroupNormShape shape = {0, in, groups[extent], extent == OVER_PIXEL, (float)norm->epsilon};
    if (in.c % shape.groups)
        return fail_key(builder, "groups", "%zu groups do not divide %zu channels; use a number that does",
                        shape.groups, in.c);
    Layer *layer = builder_add_own(builder, in);
    if (!layer || !builder_set_settings(builder, &shape, sizeof shape))
        return false;
    layer->traits |= shape.groups == 1 || shape.groups == in.c ? TRAIT_SYMMETRIC : 0;
    BUILDER_FINGERPRINT(builder, shape.groups, shape.epsilon);
    if (!affine_scales(norm->affine))
        builder_warn_unused(builder, "gamma_init", "a gamma");
    else if (!add_factor(builder, in.c, (Filler){.centre = (float)norm->gamma_init}))
        return false;
    return !affine_shifts(norm->affine) || add_bias(builder, (Filler){.centre = (float)rates->bias_init});
}

size_t group_norm_set_size(const Layer *layer) {
    if (layer->type->expand != expand)
        return 0;
    const GroupNormShape *shape = layer->settings;
    return shape->per_pixel ? layer->shape.c : shape_size(layer->shape) / shape->groups;
}

static GroupNormShape shape_of(const Step *step, const Layer *layer) {
    GroupNormShape shape = *(const GroupNormShape *)layer->settings;
    shape.batch = step->records;
    return shape;
}

static Buffer forward(Step *step, const Layer *layer, const Fusion *fusion) {
    const GroupNormShape shape = shape_of(step, layer);
    const Buffer x = step_value(step, layer->inputs[0]), y = step_tensor(step, layer->shape, x, NO_BUFFER);
    LayerState *state = step_state(step, fusion->tail);
    state->kept = step_bytes(step, group_norm_sets(&shape) * 2 * sizeof(float));
    const GroupNormOp op = {.shape = shape,
                            .x = step_address(step, x),
                            .gamma = step_weights(step, layer, TENSOR_WEIGHT),
                            .beta = step_weights(step, layer, TENSOR_BIAS),
                            .statistics = step_address(step, state->kept),
                            .y = step_address(step, y),
                            .scratch = step_scratch(step, step->device->operations.record_sums_scratch, layer->shape)};
    STEP_CALL(step, group_norm, &op);
    return y;
}

static void backward(Step *step, const Layer *layer, const Fusion *fusion, Buffer dy) {
    const Buffer x = step_value(step, layer->inputs[0]);
    const Buffer dx =
        step_needs_gradient(step, layer->inputs[0]) ? step_tensor(step, layer->shape, dy, NO_BUFFER) : NO_BUFFER;
    const GroupNormBackwardOp op = {.shape = shape_of(step, layer),
                                    .x = step_address(step, x),
                                    .dy = step_address(step, dy),
                                    .gamma = step_weights(step, layer, TENSOR_WEIGHT),
                                    .statistics = step_address(step, step_state(step, fusion->tail)->kept),
                                    .dx = step_address(step, dx),
                                    .dgamma = step_weight_gradient(step, layer, TENSOR_WEIGHT),
                                    .dbeta = step_weight_gradient(step, layer, TENSOR_BIAS),
                                    .accumulate = step->accumulate,
                                    .scratch =
                                        step_scratch(step, step->device->operations.record_sums_scratch, layer->shape)};
    STEP_CALL(step, group_norm_backward, &op);
    step_give_gradient(step, layer->inputs[0], dx, false);
}

// Operator set 13 has only the instance norm. The others are spelt out as PyTorch does.
static void onnx(const Layer *layer, FILE *formula) {
    const GroupNormShape *norm = layer->settings;
    if (layer->type->variant == OVER_CHANNEL) {
        fprintf(formula, "InstanceNormalization(x, weight|1, bias|0, epsilon=%.9e)", norm->epsilon);
        return;
    }
    if (norm->per_pixel)
        fprintf(formula, "Sub(x, ReduceMean(x, axes=[1])); Div(y, Sqrt(Add(ReduceMean(Pow(y, 2.0), axes=[1]), %.9e)))",
                norm->epsilon);
    else
        fprintf(formula,
                "Reshape(x, [0, %zu, -1]); InstanceNormalization(y, 1.0*%zu, 0.0*%zu, epsilon=%.9e); "
                "Reshape(y, Shape(x))",
                norm->groups, norm->groups, norm->groups, norm->epsilon);
    scale_print_steps(layer, formula);
}

#define NORM_TYPE(type_name, extent, more_traits, table, meaning)                                               \
    {                                                                                                           \
        .name = (type_name), .help = meaning " Tensors: `weight` (gamma) and `bias` (beta), for each channel.", \
        .traits = TRAIT_CHEAP | (more_traits), .variant = (extent), .options = (table),                         \
        .options_bytes = sizeof(GroupNormOptions), .shared_keys = {&rate_keys}, .tensors = {"weight", "bias"},  \
        .expand = expand, .forward = forward, .backward = backward, .onnx = onnx                                \
    }

const LayerType group_norm_type =
    NORM_TYPE("group_norm", OVER_GROUP, 0, options,
              "Normalises each group of a sample's channels over all its pixels, in training and tests alike.");
const LayerType instance_norm_type =
    NORM_TYPE("instance_norm", OVER_CHANNEL, 0, options + 1, "A group norm with one channel in each group.");
const LayerType layer_norm_type = NORM_TYPE(
    "layer_norm", OVER_PIXEL, TRAIT_PER_PIXEL, options + 1,
    "Normalises the channels of each pixel, as in ConvNeXt. For one mean over a whole map, use `group_norm` with "
    "`groups = 1`.");
