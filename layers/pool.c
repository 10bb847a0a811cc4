// The maximum or the mean of each window, channel by channel.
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
    const bool average = !(builder->type->traits & TRAIT_MAXIMUM);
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
    if (!layer)
        return false;
    const PoolShape shape = {0, in, out, kernel, stride, pad, pad, average, false};
    layer->traits |= pool_can_mask(&shape) ? TRAIT_FINISHES_INPUT : 0;
    const Pair step = shape_pixels(out) == 1 ? (Pair){0, 0} : stride; // with one window, the stride changes nothing
    BUILDER_FINGERPRINT(builder, kernel.h, kernel.w, pad.h, pad.w, step.h, step.w);
    return builder_set_settings(builder, &shape, sizeof shape);
}

static PoolShape shape_of(const Step *step, const Layer *layer) {
    PoolShape shape = *(const PoolShape *)layer->settings;
    shape.batch = step->records;
    return shape;
}

// ReLU's backward pass takes no work of its own: a window whose largest value it cuts off has no winner.
static bool masks_by_winners(const Layer *layer, const Fusion *fusion) {
    return fusion->mask.kind == ACTIVATION_RELU && pool_can_mask(layer->settings);
}

static Buffer forward(Step *step, const Layer *layer, const Fusion *fusion) {
    const Deferred input = step_deferred(step, layer->inputs[0]);
    const Buffer y = step_tensor(step, layer->shape, NO_BUFFER, NO_BUFFER);
    LayerState *state = step_state(step, fusion->tail);
    if (layer_is(layer, TRAIT_MAXIMUM) && step_needs_gradient(step, fusion->tail))
        state->kept = step_bytes(step, step_count(step, layer->shape) * sizeof(uint16_t));
    const Affine affine = step_affine(step, input, layer->shape.c);
    const PoolOp op = {.shape = shape_of(step, layer),
                       .x = step_address(step, input.x),
                       .y = step_address(step, y),
                       .winners = step_address(step, state->kept),
                       .scale = affine.scale,
                       .shift = affine.shift,
                       .activation = masks_by_winners(layer, fusion) ? fusion->mask : input.activation};
    STEP_CALL(step, pool, &op);
    return y;
}

// A pool that has added a convolution's bias also finds its gradient.
static void backward(Step *step, const Layer *layer, const Fusion *fusion, Buffer dy) {
    if (!masks_by_winners(layer, fusion))
        dy = step_activation_gradient(step, fusion->mask, fusion->tail, dy);
    const Fusion *before = step_chain(step, layer->inputs[0]);
    const Layer *producer = &step->net->layers[before->anchor];
    const bool has_bias = before->deferred && layer_is(producer, TRAIT_CONVOLUTION);
    const PoolShape shape = shape_of(step, layer);
    const Buffer dx = step_tensor(step, shape.in, NO_BUFFER, NO_BUFFER);
    const PoolBackwardOp op = {.shape = shape,
                               .dy = step_address(step, dy),
                               .winners = step_address(step, step_state(step, fusion->tail)->kept),
                               .dx = step_address(step, dx),
                               .dbias = has_bias ? step_weight_gradient(step, producer, TENSOR_BIAS) : NULL,
                               .accumulate = step->accumulate,
                               .scratch = has_bias ? step_scratch(step, step->device->operations.sums_scratch, shape.in)
                                                   : NULL};
    STEP_CALL(step, pool_backward, &op);
    step_give_gradient(step, layer->inputs[0], dx, false);
}

// How far the last window reaches past the padding.
static size_t overhang(size_t in, size_t out, size_t kernel, size_t stride, size_t pad) {
    return max_size((out - 1) * stride + kernel, in + 2 * pad) - (in + 2 * pad);
}

// Runtimes disagree about ceil_mode, so an overhang is written as further padding at the end. An average counts true
// padding but not the overhang: with both, the true padding becomes part of the input. It is negated around that, since
// a runtime that folds a Pad into the pooling would count the overhang too.
static void onnx(const Layer *layer, FILE *formula) {
    const PoolShape *pool = layer->settings;
    const Pair over = {overhang(pool->in.h, pool->out.h, pool->kernel.h, pool->stride.h, pool->pad.h),
                       overhang(pool->in.w, pool->out.w, pool->kernel.w, pool->stride.w, pool->pad.w)};
    const bool overhangs = over.h || over.w, pads_input = pool->average && overhangs && (pool->pad.h || pool->pad.w);
    const Pair pad = pads_input ? (Pair){0, 0} : pool->pad;
    if (pads_input)
        fprintf(formula, "AveragePool(Neg(Pad(Neg(x), [0, 0, %1$zu, %2$zu, 0, 0, %1$zu, %2$zu]))", pool->pad.h,
                pool->pad.w);
    else
        fputs(pool->average ? "AveragePool(x" : "MaxPool(x", formula);
    fprintf(formula, ", kernel_shape=[%zu, %zu], strides=[%zu, %zu], pads=[%zu, %zu, %zu, %zu]", pool->kernel.h,
            pool->kernel.w, pool->stride.h, pool->stride.w, pad.h, pad.w, pad.h + over.h, pad.w + over.w);
    fprintf(formula, pool->average ? ", count_include_pad=%d)" : ")", !overhangs);
}

#define POOL_TYPE(type_name, more_traits, meaning)                                                      \
    {                                                                                                   \
        .name = (type_name), .help = (meaning), .traits = TRAIT_POOL | TRAIT_SYMMETRIC | (more_traits), \
        .options = options, .options_bytes = sizeof(PoolOptions), .expand = expand, .forward = forward, \
        .backward = backward, .onnx = onnx                                                              \
    }

const LayerType max_pool_type =
    POOL_TYPE("max_pool", TRAIT_MAXIMUM,
              "The largest value in each window. Padding is ignored, and a tie goes to the first value.");
const LayerType avg_pool_type = POOL_TYPE(
    "avg_pool", 0,
    "The mean of each window. Padding counts as zeros; the part of a window beyond the padding does not count.");
