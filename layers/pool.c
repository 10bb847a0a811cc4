// The maximum or the mean of each window, channel by channel.
#include "layers/conv.h"
#include "net/builder.h"
#include "net/step.h"

typedef enum { ROUNDING_FLOOR, ROUNDING_CEIL } Rounding;

typedef struct {
    Pair kernel, stride, pad;
    bool global;
    Rounding rounding;
} PoolOptions;

static const char *const rounding_words[] = {"floor", "ceil", NULL};

static const Option options[] = {
    {"kernel", OPTION_PAIR, offsetof(PoolOptions, kernel), NULL, 1, MAX_SIDE,
     .help = "The window, such as `3` or `1x7`."},
    {"global", OPTION_BOOL, offsetof(PoolOptions, global), "false", .help = "The window is the whole image."},
    {"stride", OPTION_PAIR, offsetof(PoolOptions, stride), NULL, 1, MAX_SIDE,
     .help = "The step between windows; without it, the kernel."},
    {"pad", OPTION_PAIR, offsetof(PoolOptions, pad), "0", 0, MAX_SIDE,
     "Padding on each side, less than the kernel; `same` is (kernel − 1) / 2, rounded down.", .choices = pad_words},
    {"rounding", OPTION_CHOICE, offsetof(PoolOptions, rounding), "floor", .choices = rounding_words,
     .help = "`ceil`, as in Caffe, adds a last window that overhangs the edge, if it starts inside the image."},
    {0},
};

// 0 if no window fits.
static size_t output_side(size_t side, size_t kernel, size_t stride, size_t pad, Rounding rounding) {
    const size_t reach = side + 2 * pad + (rounding == ROUNDING_CEIL ? stride - 1 : 0);
    if (reach < kernel)
        return 0;
    const size_t windows = (reach - kernel) / stride + 1;
    return (windows - 1) * stride >= side + pad ? windows - 1 : windows;
}

static bool expand(Builder *builder, const void *values) {
    const PoolOptions *pool = values;
    const Shape in = builder_shape(builder, builder->inputs[0]);
    if (pool->global)
        builder_warn_unused(builder, "kernel", "`global = false`");
    else if (!builder_has(builder, "kernel"))
        return fail_key(builder, NULL, "has no window; add `kernel`, or `global = true`");
    const Pair kernel = pool->global ? (Pair){in.h, in.w} : pool->kernel;
    const Pair stride = builder_has(builder, "stride") ? pool->stride : kernel;
    const Pair pad = builder_pad(builder, pool->pad, kernel, stride);
    const Shape out = {in.c, output_side(in.h, kernel.h, stride.h, pad.h, pool->rounding),
                       output_side(in.w, kernel.w, stride.w, pad.w, pool->rounding)};
    const bool average = builder->type == &avg_pool_type;
    if (pad.h >= kernel.h || pad.w >= kernel.w)
        return fail_key(builder, "pad", "a padding of %zux%zu would fill whole windows of %zux%zu; use less", pad.h,
                        pad.w, kernel.h, kernel.w);
    if (!out.h || !out.w)
        return fail_key(builder, "kernel",
                        "the window of %zux%zu is larger than its input of " SHAPE_FORMAT
                        "; use a smaller one, or `global = true`",
                        kernel.h, kernel.w, SHAPE_SIDES(in));
    if (!average && kernel.h * kernel.w > POOL_MAX_WINDOW)
        return fail_key(builder, "kernel", "the window of %zux%zu has over %d pixels; pool in two stages", kernel.h,
                        kernel.w, POOL_MAX_WINDOW);
    Layer *layer = builder_add_own(builder, out);
    if (layer)
        layer->pool = (PoolShape){0, in, out, kernel, stride, pad, average};
    return layer != NULL;
}

static PoolShape shape_of(const Step *step, const Layer *layer) {
    PoolShape shape = layer->pool;
    shape.batch = step->records;
    return shape;
}

// ReLU's backward pass takes no work of its own: a window whose largest value it cuts off has no winner.
static bool masks_by_winners(const Layer *layer, const Fusion *fusion) {
    return fusion->mask.kind == ACTIVATION_RELU && pool_can_mask(&layer->pool);
}

static Buffer forward(Step *step, const Layer *layer, const Fusion *fusion) {
    const Deferred input = step_deferred(step, layer->inputs[0]);
    const Buffer y = step_tensor(step, layer->shape, NO_BUFFER, NO_BUFFER);
    LayerState *state = step_state(step, fusion->tail);
    if (!layer->pool.average && step_needs_gradient(step, fusion->tail))
        state->kept = step_bytes(step, step_count(step, layer->shape) * sizeof(uint16_t));
    const float *coefficients = step_address(step, input.coefficients);
    const PoolOp op = {.shape = shape_of(step, layer),
                       .x = step_address(step, input.x),
                       .y = step_address(step, y),
                       .winners = step_address(step, state->kept),
                       .scale = coefficients ? coefficients + NORM_SCALE * layer->shape.c : NULL,
                       .shift = coefficients ? coefficients + NORM_SHIFT * layer->shape.c : input.bias,
                       .activation = masks_by_winners(layer, fusion) ? fusion->mask : input.activation};
    STEP_CALL(step, pool, &op);
    return y;
}

// A pool that has added a convolution's bias also finds its gradient.
static void backward(Step *step, const Layer *layer, const Fusion *fusion, Buffer dy) {
    if (!masks_by_winners(layer, fusion))
        dy = activation_gradient(step, fusion->mask, fusion->tail, dy);
    const Fusion *before = step_chain(step, layer->inputs[0]);
    const Layer *producer = &step->net->layers[before->anchor];
    const bool has_bias = before->deferred && layer_is_conv(producer);
    const Buffer dx = step_tensor(step, layer->pool.in, NO_BUFFER, NO_BUFFER);
    const PoolBackwardOp op = {
        .shape = shape_of(step, layer),
        .dy = step_address(step, dy),
        .winners = step_address(step, step_state(step, fusion->tail)->kept),
        .dx = step_address(step, dx),
        .dbias = has_bias ? step_weight_gradient(step, producer, TENSOR_BIAS) : NULL,
        .accumulate = step->accumulate,
        .scratch = has_bias ? step_scratch(step, step->device->operations.sums_scratch, layer->pool.in) : NULL};
    STEP_CALL(step, pool_backward, &op);
    step_give_gradient(step, layer->inputs[0], dx, false);
}

#define POOL_TYPE(type_name, layer_kind, meaning)                                                        \
    {                                                                                                    \
        .name = (type_name), .help = (meaning), .kind = (layer_kind), .options = options,                \
        .options_bytes = sizeof(PoolOptions), .expand = expand, .forward = forward, .backward = backward \
    }

const LayerType max_pool_type = POOL_TYPE(
    "max_pool", LAYER_MAX_POOL, "The largest value in each window. Padding never wins; the first of equals does.");
const LayerType avg_pool_type = POOL_TYPE(
    "avg_pool", LAYER_AVG_POOL, "The mean of each window. Padding counts as zeros; an overhang does not count.");
