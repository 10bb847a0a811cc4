// Resizes each channel, by a whole factor or to a size.
#include "layers/size_term.h"
#include "net/builder.h"
#include "net/step.h"

typedef struct {
    Pair factor;
    const char *size;
    UpsampleMode mode;
    bool align_corners;
} UpsampleOptions;

typedef struct {
    UpsampleShape shape;
    bool by_factor;
} UpsampleSettings;

static const char *const mode_words[] = {[UPSAMPLE_NEAREST] = "nearest", [UPSAMPLE_BILINEAR] = "bilinear", NULL};

static const Option options[] = {
    {"factor", OPTION_PAIR, offsetof(UpsampleOptions, factor), NULL, 1, MAX_SIDE,
     .help = "A whole factor on the height and width, such as `2` or `1x2`."},
    {"size", OPTION_TEXT, offsetof(UpsampleOptions, size),
     .help = "In place of that: `HxW`, or an earlier layer or `data`, whose height and width it takes. It may be "
             "smaller than the input."},
    {"mode", OPTION_CHOICE, offsetof(UpsampleOptions, mode), "nearest", .choices = mode_words,
     .help = "`nearest` repeats pixels, and `bilinear` interpolates between their centres."},
    {"align_corners", OPTION_BOOL, offsetof(UpsampleOptions, align_corners), "false",
     .help = "With `bilinear`, the centres of the corner pixels coincide, rather than the images' outer edges."},
    {0},
};

static bool expand(Builder *builder, const void *values) {
    const UpsampleOptions *keys = values;
    const Shape in = builder_shape(builder, builder->inputs[0]);
    const bool by_factor = builder_has(builder, "factor");
    if (by_factor && keys->size)
        return fail_key(builder, "size", "`factor` and `size` are both given; keep one");
    if (!by_factor && !keys->size)
        return fail_key(builder, NULL, "has no size; add `factor = 2`, or `size` with HxW or an earlier layer's name");
    if (keys->mode != UPSAMPLE_BILINEAR && keys->align_corners)
        builder_warn_unused(builder, "align_corners", "`mode = bilinear`");
    Pair size = {in.h * keys->factor.h, in.w * keys->factor.w};
    size_t from = NET_NONE;
    if (keys->size && !builder_find_size(builder, keys->size, &size, &from))
        return false;
    const UpsampleMode mode = keys->mode == UPSAMPLE_BILINEAR && keys->align_corners ? UPSAMPLE_CORNERS : keys->mode;
    const UpsampleSettings settings = {{0, in, {in.c, size.h, size.w}, mode}, by_factor};
    Layer *layer = builder_add_own(builder, settings.shape.out);
    if (!layer)
        return false;
    layer->size_from = from;
    layer->traits |= mode == UPSAMPLE_NEAREST ? TRAIT_MOVES : TRAIT_POOL;
    if (shape_equal(in, layer->shape))
        layer->traits |= TRAIT_IDENTITY | TRAIT_IDENTITY_IN_TESTS;
    else if (shape_size(layer->shape) > shape_size(in)) // its input is the smaller one to keep
        layer->traits |= TRAIT_CHEAP;
    BUILDER_FINGERPRINT(builder, mode);
    return builder_set_settings(builder, &settings, sizeof settings);
}

static const UpsampleSettings *settings_of(const Layer *layer) {
    return layer->settings;
}

static UpsampleShape shape_of(const Step *step, const Layer *layer) {
    UpsampleShape shape = settings_of(layer)->shape;
    shape.batch = step->records;
    return shape;
}

static Buffer forward(Step *step, const Layer *layer, const Fusion *fusion) {
    (void)fusion;
    const Buffer x = step_value(step, layer->inputs[0]);
    if (layer_is(layer, TRAIT_IDENTITY))
        return x;
    const Buffer y = step_tensor(step, layer->shape, NO_BUFFER, NO_BUFFER);
    const UpsampleOp op = {shape_of(step, layer), step_address(step, x), step_address(step, y)};
    STEP_CALL(step, upsample, &op);
    return y;
}

static Buffer input_gradient(Step *step, const Layer *layer, Buffer dy) {
    if (layer_is(layer, TRAIT_IDENTITY))
        return dy;
    const UpsampleShape shape = shape_of(step, layer);
    const Buffer dx = step_tensor(step, shape.in, NO_BUFFER, NO_BUFFER);
    const UpsampleBackwardOp op = {shape, step_address(step, dy), step_address(step, dx)};
    STEP_CALL(step, upsample_backward, &op);
    return dx;
}

static void backward(Step *step, const Layer *layer, const Fusion *fusion, Buffer dy) {
    (void)fusion;
    step_give_gradient(step, layer->inputs[0], input_gradient(step, layer, dy), false);
}

// A ratio that is not whole counts as the nearest one that is.
static Footprint footprint(const Layer *layer, ImageAxis axis) {
    const UpsampleShape *s = &settings_of(layer)->shape;
    if (!settings_of(layer)->by_factor && layer->size_from == NET_NONE)
        return (Footprint){0};
    const size_t in = shape_along(s->in, axis), out = shape_along(s->out, axis);
    const size_t up = max_size((out + in / 2) / in, 1), down = max_size((in + out / 2) / out, 1);
    Footprint result = {.up = up, .down = down, .low = 1 - (int64_t)up};
    result.is_rough = in * up != out * down || (s->mode == UPSAMPLE_CORNERS && in != out);
    if (s->mode != UPSAMPLE_NEAREST) { // |j - ((i + 0.5) · down / up - 0.5)| < 1
        result.low = (int64_t)(down - 1) / 2 - (int64_t)(3 * up - 2) / 2;
        result.high = (int64_t)(up + down - 1) / 2;
    }
    return result;
}

static void onnx(const Layer *layer, FILE *formula) {
    static const char *const attributes[] = {
        [UPSAMPLE_NEAREST] = "mode=nearest, coordinate_transformation_mode=asymmetric, nearest_mode=floor",
        [UPSAMPLE_BILINEAR] = "mode=linear, coordinate_transformation_mode=half_pixel",
        [UPSAMPLE_CORNERS] = "mode=linear, coordinate_transformation_mode=align_corners"};
    const UpsampleShape *s = &settings_of(layer)->shape;
    if (settings_of(layer)->by_factor)
        fprintf(formula, "Resize(x, _, [1.0, 1.0, %zu.0, %zu.0]", s->out.h / s->in.h, s->out.w / s->in.w);
    else
        fprintf(formula, "Resize(x, _, _, Concat(Slice(Shape(x), [0], [2]), %s, axis=0)", size_term(layer).text);
    fprintf(formula, ", %s)", attributes[s->mode]);
}

const LayerType upsample_type = {
    .name = "upsample",
    .help = "Resizes each channel, as PyTorch's `interpolate` does; see [upsampling](#upsampling).",
    .traits = TRAIT_SYMMETRIC,
    .options = options,
    .options_bytes = sizeof(UpsampleOptions),
    .expand = expand,
    .forward = forward,
    .backward = backward,
    .onnx = onnx,
    .footprint = footprint,
};
