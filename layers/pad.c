// Adds a margin to each side of the image, or takes one off.
#include "net/builder.h"
#include "net/step.h"

typedef struct {
    Sides sides;
    PadMode mode;
    double value;
} PadOptions;

static const char *const mode_words[] = {"constant", "reflect", "edge", NULL}; // also ONNX's

static const Option pad_options[] = {
    {"pad", OPTION_SIDES, offsetof(PadOptions, sides), NULL, 0, MAX_SIDE,
     "Pixels to add on each side: `1`, `1x2`, or top, left, bottom, right.", .required = true},
    {"mode", OPTION_CHOICE, offsetof(PadOptions, mode), "constant", .choices = mode_words,
     .help = "`reflect` mirrors the image about its outermost pixels, and `edge` repeats those."},
    {"value", OPTION_REAL, offsetof(PadOptions, value), "0", -MAX_REAL, MAX_REAL, .help = "The `constant`."},
    {0},
};

static const Option crop_options[] = {
    {"crop", OPTION_SIDES, offsetof(PadOptions, sides), NULL, 0, MAX_SIDE,
     "Pixels to take off each side: `1`, `1x2`, or top, left, bottom, right.", .required = true},
    {0},
};

static bool add_layer(Builder *builder, const PadShape *shape) {
    Layer *layer = builder_add_own(builder, shape->out);
    if (!layer)
        return false;
    if (shape_equal(shape->in, shape->out))
        layer->traits |= TRAIT_IDENTITY | TRAIT_IDENTITY_IN_TESTS;
    else if (shape_size(shape->out) > shape_size(shape->in)) // its input is the smaller one to keep
        layer->traits |= TRAIT_CHEAP;
    BUILDER_FINGERPRINT(builder, shape->top, shape->left, shape->mode, shape->value);
    return builder_set_settings(builder, shape, sizeof *shape);
}

static bool expand_pad(Builder *builder, const void *values) {
    const PadOptions *pad = values;
    const Pair start = pad->sides.start, end = pad->sides.end;
    const Shape in = builder_shape(builder, builder->inputs[0]);
    if (pad->mode != PAD_CONSTANT)
        builder_warn_unused(builder, "value", "`mode = constant`");
    if (pad->mode == PAD_REFLECT && (max_size(start.h, end.h) >= in.h || max_size(start.w, end.w) >= in.w))
        return fail_key(builder, "pad",
                        "can reflect at most %zux%zu pixels of its input of " SHAPE_FORMAT
                        "; use less, or `mode = edge`",
                        in.h - 1, in.w - 1, SHAPE_SIDES(in));
    return add_layer(builder, &(PadShape){.in = in,
                                          .out = {in.c, start.h + in.h + end.h, start.w + in.w + end.w},
                                          .top = (int32_t)start.h,
                                          .left = (int32_t)start.w,
                                          .mode = pad->mode,
                                          .value = pad->mode == PAD_CONSTANT ? (float)pad->value : 0});
}

static bool expand_crop(Builder *builder, const void *values) {
    const Sides sides = ((const PadOptions *)values)->sides;
    const Pair lost = {sides.start.h + sides.end.h, sides.start.w + sides.end.w};
    const Shape in = builder_shape(builder, builder->inputs[0]);
    if (lost.h >= in.h || lost.w >= in.w)
        return fail_key(builder, "crop",
                        "takes %zu rows and %zu columns off its input of " SHAPE_FORMAT
                        ", which leaves nothing; `crop` gives the pixels to take off each side, so use less",
                        lost.h, lost.w, SHAPE_SIDES(in));
    return add_layer(builder, &(PadShape){.in = in,
                                          .out = {in.c, in.h - lost.h, in.w - lost.w},
                                          .top = -(int32_t)sides.start.h,
                                          .left = -(int32_t)sides.start.w});
}

static PadShape shape_of(const Step *step, const Layer *layer) {
    PadShape shape = *(const PadShape *)layer->settings;
    shape.batch = step->records;
    return shape;
}

static Buffer forward(Step *step, const Layer *layer, const Fusion *fusion) {
    (void)fusion;
    const Buffer x = step_value(step, layer->inputs[0]);
    if (layer_is(layer, TRAIT_IDENTITY))
        return x;
    const Buffer y = step_tensor(step, layer->shape, NO_BUFFER, NO_BUFFER);
    const PadOp op = {shape_of(step, layer), step_address(step, x), step_address(step, y)};
    STEP_CALL(step, pad, &op);
    return y;
}

static Buffer input_gradient(Step *step, const Layer *layer, Buffer dy) {
    if (layer_is(layer, TRAIT_IDENTITY))
        return dy;
    const PadShape shape = shape_of(step, layer);
    const Buffer dx = step_tensor(step, shape.in, NO_BUFFER, NO_BUFFER);
    const PadBackwardOp op = {shape, step_address(step, dy), step_address(step, dx)};
    STEP_CALL(step, pad_backward, &op);
    return dx;
}

static void backward(Step *step, const Layer *layer, const Fusion *fusion, Buffer dy) {
    (void)fusion;
    step_give_gradient(step, layer->inputs[0], input_gradient(step, layer, dy), false);
}

static void onnx_pad(const Layer *layer, FILE *formula) {
    const PadShape *s = layer->settings;
    const size_t top = (size_t)s->top, left = (size_t)s->left;
    fprintf(formula, "Pad(x, [0, 0, %zu, %zu, 0, 0, %zu, %zu]", top, left, s->out.h - s->in.h - top,
            s->out.w - s->in.w - left);
    if (s->value != 0)
        fprintf(formula, ", %.9e", s->value);
    fprintf(formula, ", mode=%s)", mode_words[s->mode]);
}

static void onnx_crop(const Layer *layer, FILE *formula) {
    const PadShape *s = layer->settings;
    const size_t top = (size_t)-s->top, left = (size_t)-s->left;
    fprintf(formula, "Slice(x, [%zu, %zu], [%zu, %zu], [2, 3])", top, left, top + s->out.h, left + s->out.w);
}

const LayerType pad_type = {
    .name = "pad",
    .help = "Adds a margin around the image. For zeros before a `conv`, that layer's own `pad` is faster.",
    .traits = TRAIT_SYMMETRIC,
    .options = pad_options,
    .options_bytes = sizeof(PadOptions),
    .expand = expand_pad,
    .forward = forward,
    .backward = backward,
    .onnx = onnx_pad,
};

const LayerType crop_type = {
    .name = "crop",
    .help = "Takes a margin off the image.",
    .traits = TRAIT_MOVES | TRAIT_SYMMETRIC,
    .options = crop_options,
    .options_bytes = sizeof(PadOptions),
    .expand = expand_crop,
    .forward = forward,
    .backward = backward,
    .onnx = onnx_crop,
};
