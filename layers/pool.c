// The maximum or the mean of each window, channel by channel.
#include "net/builder.h"
#include "net/step.h"

typedef enum { ROUNDING_FLOOR, ROUNDING_CEIL } Rounding;

typedef struct {
    Pair kernel, stride;
    Sides pad;
    bool global, count_padding;
    Rounding rounding;
} PoolOptions;

typedef struct {
    PoolShape shape;
    bool global;
    Rounding rounding;
} PoolSettings;

static const char *const rounding_words[] = {"floor", "ceil", NULL};

// The first is the average's alone.
static const Option options[] = {
    {"count_padding", OPTION_BOOL, offsetof(PoolOptions, count_padding), "true",
     .help = "Whether padding counts as zeros. If not, each mean is over the window's pixels inside the image."},
    {"kernel", OPTION_PAIR, offsetof(PoolOptions, kernel), NULL, 1, MAX_SIDE,
     .help = "The window, such as `3` or `1x7`."},
    {"global", OPTION_BOOL, offsetof(PoolOptions, global), "false", .help = "The window is the whole image."},
    {"stride", OPTION_PAIR, offsetof(PoolOptions, stride), NULL, 1, MAX_SIDE,
     .help = "The step between windows; without it, the kernel."},
    {"pad", OPTION_SIDES, offsetof(PoolOptions, pad), "0", 0, MAX_SIDE,
     "Padding on each side, less than the kernel: `1`, `1x2`, or top, left, bottom, right. `same` is (kernel − 1) / 2, "
     "rounded down.",
     .choices = pad_words},
    {"rounding", OPTION_CHOICE, offsetof(PoolOptions, rounding), "floor", .choices = rounding_words,
     .help = "`ceil`, as in Caffe, adds a last window that overhangs the edge, if it starts inside the image."},
    {0},
};

// 0 if no window fits.
static size_t output_side(size_t side, size_t kernel, size_t stride, size_t pad, size_t pad_end, Rounding rounding) {
    const size_t reach = pad + side + pad_end + (rounding == ROUNDING_CEIL ? stride - 1 : 0);
    if (reach < kernel)
        return 0;
    const size_t windows = (reach - kernel) / stride + 1;
    return (windows - 1) * stride >= side + pad ? windows - 1 : windows;
}

static bool is_padded(const PoolShape *shape) {
    return shape->pad.h || shape->pad.w || shape->pad_end.h || shape->pad_end.w;
}

static void set_fingerprint(Builder *builder, const PoolShape *s) {
    const Pair step = shape_pixels(s->out) == 1 ? (Pair){0, 0} : s->stride;  // with one window, it changes nothing
    if (s->average && (s->skips_padding || !pair_equal(s->pad, s->pad_end))) // then these change the divisor
        BUILDER_FINGERPRINT(builder, s->kernel.h, s->kernel.w, s->pad.h, s->pad.w, step.h, step.w, s->pad_end.h,
                            s->pad_end.w, s->skips_padding);
    else
        BUILDER_FINGERPRINT(builder, s->kernel.h, s->kernel.w, s->pad.h, s->pad.w, step.h, step.w);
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
    const Sides pad = builder_pad(builder, pool->pad, kernel, stride);
    const Pair widest = {max_size(pad.start.h, pad.end.h), max_size(pad.start.w, pad.end.w)};
    const Shape out = {in.c, output_side(in.h, kernel.h, stride.h, pad.start.h, pad.end.h, pool->rounding),
                       output_side(in.w, kernel.w, stride.w, pad.start.w, pad.end.w, pool->rounding)};
    const bool average = !(builder->type->traits & TRAIT_MAXIMUM);
    if (widest.h >= kernel.h || widest.w >= kernel.w)
        return fail_key(builder, "pad", "a padding of %zux%zu would fill whole windows of %zux%zu; use less", widest.h,
                        widest.w, kernel.h, kernel.w);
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
    PoolShape shape = {0, in, out, kernel, stride, pad.start, pad.end, average, false};
    shape.skips_padding = average && !pool->count_padding && is_padded(&shape);
    layer->traits |= pool_can_mask(&shape) ? TRAIT_FINISHES_INPUT : 0;
    set_fingerprint(builder, &shape);
    return builder_set_settings(builder, &(PoolSettings){shape, pool->global, pool->rounding}, sizeof(PoolSettings));
}

static const PoolSettings *settings_of(const Layer *layer) {
    return layer->settings;
}

static PoolShape shape_of(const Step *step, const Layer *layer) {
    PoolShape shape = settings_of(layer)->shape;
    shape.batch = step->records;
    return shape;
}

// ReLU's backward pass takes no work of its own: a window whose largest value it cuts off has no winner.
static bool masks_by_winners(const Layer *layer, const Fusion *fusion) {
    return fusion->mask.kind == ACTIVATION_RELU && pool_can_mask(&settings_of(layer)->shape);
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

static bool is_global_mean(const PoolShape *s) {
    return s->average && !is_padded(s) && pair_equal(s->kernel, (Pair){s->in.h, s->in.w});
}

// A global mean's gradient is the same at every pixel. Where its input already has one, as in squeeze-and-excite, it
// is added in one pass and never stored.
static void add_to_gradient(Step *step, const Layer *layer, Buffer dy) {
    const PoolShape shape = shape_of(step, layer);
    const Buffer share = step_tensor(step, shape.out, dy, NO_BUFFER);
    const PowerOp divide = {.count = step_count(step, shape.out),
                            .factor = 1 / (float)shape_pixels(shape.in),
                            .exponent = 1,
                            .x = step_address(step, dy),
                            .y = step_address(step, share)};
    STEP_CALL(step, power, &divide);
    LayerState *input = step_state(step, layer->inputs[0]);
    const Buffer sum = step_tensor(step, shape.in, input->gradient, NO_BUFFER);
    const CombineOp add = {.shape = {COMBINE_SUM, step->records, shape.in, shape.out, shape.in, 1, 1},
                           .a = step_address(step, input->gradient),
                           .b = step_address(step, share),
                           .y = step_address(step, sum)};
    STEP_CALL(step, combine, &add);
    input->gradient = sum;
    input->gradient_is_shared = false;
}

// A pool that has added a convolution's bias also finds its gradient.
static void backward(Step *step, const Layer *layer, const Fusion *fusion, Buffer dy) {
    if (is_global_mean(&settings_of(layer)->shape) && step_state(step, layer->inputs[0])->gradient != NO_BUFFER) {
        add_to_gradient(step, layer, dy);
        return;
    }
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

static Footprint footprint(const Layer *layer, ImageAxis axis) {
    const PoolShape *s = &settings_of(layer)->shape;
    if (settings_of(layer)->global)
        return (Footprint){0};
    return window_footprint(pair_along(s->kernel, axis), pair_along(s->stride, axis), pair_along(s->pad, axis));
}

// How far a last window may reach past the padding, at any size of the image, and still start inside it.
static size_t overhang(const PoolSettings *pool, ImageAxis axis) {
    const PoolShape *s = &pool->shape;
    const size_t most =
        min_size(pair_along(s->stride, axis), pair_along(s->kernel, axis) - pair_along(s->pad_end, axis));
    return pool->rounding == ROUNDING_CEIL ? most - 1 : 0;
}

// Runtimes disagree about ceil_mode, so an overhang is written as further padding at the end. An average may count true
// padding but not the overhang: with both, the true padding becomes part of the input. It is negated around that, since
// a runtime that folds a Pad into the pooling would count the overhang too.
static void onnx(const Layer *layer, FILE *formula) {
    const PoolSettings *settings = settings_of(layer);
    const PoolShape *pool = &settings->shape;
    if (settings->global && !is_padded(pool)) {
        fputs(pool->average ? "GlobalAveragePool(x)" : "GlobalMaxPool(x)", formula);
        return;
    }
    const Pair over = {overhang(settings, ALONG_HEIGHT), overhang(settings, ALONG_WIDTH)};
    const bool overhangs = over.h || over.w, counts_padding = pool->average && !pool->skips_padding;
    const bool pads_input = counts_padding && overhangs && is_padded(pool);
    const Sides pad = pads_input ? (Sides){{0, 0}, {0, 0}} : (Sides){pool->pad, pool->pad_end};
    if (pads_input)
        fprintf(formula, "AveragePool(Neg(Pad(Neg(x), [0, 0, %zu, %zu, 0, 0, %zu, %zu]))", pool->pad.h, pool->pad.w,
                pool->pad_end.h, pool->pad_end.w);
    else
        fputs(pool->average ? "AveragePool(x" : "MaxPool(x", formula);
    fprintf(formula, ", kernel_shape=[%zu, %zu], strides=[%zu, %zu], pads=[%zu, %zu, %zu, %zu]", pool->kernel.h,
            pool->kernel.w, pool->stride.h, pool->stride.w, pad.start.h, pad.start.w, pad.end.h + over.h,
            pad.end.w + over.w);
    fprintf(formula, pool->average ? ", count_include_pad=%d)" : ")", counts_padding && !overhangs);
}

#define POOL_TYPE(type_name, more_traits, table, meaning)                                               \
    {                                                                                                   \
        .name = (type_name), .help = (meaning), .traits = TRAIT_POOL | TRAIT_SYMMETRIC | (more_traits), \
        .options = (table), .options_bytes = sizeof(PoolOptions), .expand = expand, .forward = forward, \
        .backward = backward, .onnx = onnx, .footprint = footprint                                      \
    }

const LayerType max_pool_type =
    POOL_TYPE("max_pool", TRAIT_MAXIMUM, options + 1,
              "The largest value in each window. Padding is ignored, and a tie goes to the first value.");
const LayerType avg_pool_type = POOL_TYPE(
    "avg_pool", 0, options, "The mean of each window. The part of a window beyond the padding does not count.");
