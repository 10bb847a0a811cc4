// Adds a margin to each side of the image, or takes one off.
#include "layers/size_term.h"
#include "net/builder.h"
#include "net/step.h"

typedef struct {
    Sides sides;
    PadMode mode;
    double value;
} PadOptions;

typedef struct {
    Sides sides;
    const char *size;
    Pair offset;
} CropOptions;

// What stays the same at another size of the input.
typedef enum { KEEPS_MARGINS, KEEPS_OFFSET, KEEPS_CENTRE } Placement;

typedef struct {
    PadShape shape;
    Placement placement;
} PadSettings;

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
    {"crop", OPTION_SIDES, offsetof(CropOptions, sides), NULL, 0, MAX_SIDE,
     .help = "Pixels to take off each side: `1`, `1x2`, or top, left, bottom, right."},
    {"size", OPTION_TEXT, offsetof(CropOptions, size),
     .help = "In place of that, what to keep: `HxW`, or an earlier layer or `data`, whose height and width it takes."},
    {"offset", OPTION_PAIR, offsetof(CropOptions, offset), NULL, 0, MAX_SIDE,
     .help = "With `size`, the rows and columns before the part that is kept. Without it, half of those that go, "
             "rounded down."},
    {0},
};

static bool add_layer(Builder *builder, const PadShape *shape, Placement placement) {
    Layer *layer = builder_add_own(builder, shape->out);
    if (!layer)
        return false;
    if (shape_equal(shape->in, shape->out))
        layer->traits |= TRAIT_IDENTITY | TRAIT_IDENTITY_IN_TESTS;
    else if (shape_size(shape->out) > shape_size(shape->in)) // its input is the smaller one to keep
        layer->traits |= TRAIT_CHEAP;
    BUILDER_FINGERPRINT(builder, shape->top, shape->left, shape->mode, shape->value);
    return builder_set_settings(builder, &(PadSettings){*shape, placement}, sizeof(PadSettings));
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
    return add_layer(builder,
                     &(PadShape){.in = in,
                                 .out = {in.c, start.h + in.h + end.h, start.w + in.w + end.w},
                                 .top = (int32_t)start.h,
                                 .left = (int32_t)start.w,
                                 .mode = pad->mode,
                                 .value = pad->mode == PAD_CONSTANT ? (float)pad->value : 0},
                     KEEPS_MARGINS);
}

static bool crop_margins(Builder *builder, Sides sides) {
    const Pair lost = {sides.start.h + sides.end.h, sides.start.w + sides.end.w};
    const Shape in = builder_shape(builder, builder->inputs[0]);
    if (lost.h >= in.h || lost.w >= in.w)
        return fail_key(builder, "crop",
                        "takes %zu rows and %zu columns off its input of " SHAPE_FORMAT
                        ", which leaves nothing; `crop` gives the pixels to take off each side, so use less",
                        lost.h, lost.w, SHAPE_SIDES(in));
    return add_layer(builder,
                     &(PadShape){.in = in,
                                 .out = {in.c, in.h - lost.h, in.w - lost.w},
                                 .top = -(int32_t)sides.start.h,
                                 .left = -(int32_t)sides.start.w},
                     KEEPS_MARGINS);
}

static bool crop_to_size(Builder *builder, const CropOptions *crop) {
    const Shape in = builder_shape(builder, builder->inputs[0]);
    Pair size;
    size_t from;
    if (!builder_find_size(builder, crop->size, &size, &from))
        return false;
    if (size.h > in.h || size.w > in.w)
        return fail_key(builder, "size",
                        "cannot cut %zux%zu pixels from its input of " SHAPE_FORMAT
                        "; use a smaller `size`, or `upsample` to enlarge",
                        size.h, size.w, SHAPE_SIDES(in));
    const bool centred = !builder_has(builder, "offset");
    const Pair spare = {in.h - size.h, in.w - size.w};
    const Pair offset = centred ? (Pair){spare.h / 2, spare.w / 2} : crop->offset;
    if (offset.h > spare.h || offset.w > spare.w)
        return fail_key(builder, "offset",
                        "%zux%zu pixels from an offset of %zux%zu end outside its input of " SHAPE_FORMAT
                        "; use an `offset` of at most %zux%zu",
                        size.h, size.w, offset.h, offset.w, SHAPE_SIDES(in), spare.h, spare.w);
    const PadShape shape = {
        .in = in, .out = {in.c, size.h, size.w}, .top = -(int32_t)offset.h, .left = -(int32_t)offset.w};
    if (!add_layer(builder, &shape, centred ? KEEPS_CENTRE : KEEPS_OFFSET))
        return false;
    builder->net->layers[builder_last(builder)].size_from = from;
    return true;
}

static bool expand_crop(Builder *builder, const void *values) {
    const CropOptions *crop = values;
    if (crop->size && builder_has(builder, "crop"))
        return fail_key(builder, "size", "`crop` and `size` are both given; keep one");
    if (crop->size)
        return crop_to_size(builder, crop);
    if (!builder_has(builder, "crop"))
        return fail_key(builder, NULL, "does not say what to cut; add `crop` for the margins, or `size` for the rest");
    builder_warn_unused(builder, "offset", "`size`");
    return crop_margins(builder, crop->sides);
}

static const PadSettings *settings_of(const Layer *layer) {
    return layer->settings;
}

static PadShape shape_of(const Step *step, const Layer *layer) {
    PadShape shape = settings_of(layer)->shape;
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

static Footprint footprint(const Layer *layer, ImageAxis axis) {
    const PadShape *s = &settings_of(layer)->shape;
    if (settings_of(layer)->placement != KEEPS_MARGINS && layer->size_from == NET_NONE)
        return (Footprint){0};
    const int64_t before = axis == ALONG_HEIGHT ? s->top : s->left;
    Footprint moved = {.up = 1, .down = 1, .low = -before, .high = -before};
    if (s->mode == PAD_EDGE)
        moved.borrowed = 1;
    if (s->mode == PAD_REFLECT)
        moved.borrowed =
            1 + max_size((size_t)before, shape_along(s->out, axis) - shape_along(s->in, axis) - (size_t)before);
    return moved;
}

// ONNX Runtime folds a Pad of 0 into a pooling after it, where padding has another meaning. It leaves one of -0 alone.
static void onnx_pad(const Layer *layer, FILE *formula) {
    const PadShape *s = &settings_of(layer)->shape;
    const size_t top = (size_t)s->top, left = (size_t)s->left;
    fprintf(formula, "Pad(x, [0, 0, %zu, %zu, 0, 0, %zu, %zu]", top, left, s->out.h - s->in.h - top,
            s->out.w - s->in.w - left);
    if (s->mode == PAD_CONSTANT)
        fprintf(formula, ", %.9e", s->value == 0 ? -0.0 : s->value);
    fprintf(formula, ", mode=%s)", mode_words[s->mode]);
}

// The end of a Slice that leaves out the last `lost` pixels.
static int32_t slice_end(size_t lost) {
    return lost ? -(int32_t)lost : INT32_MAX;
}

static void onnx_crop(const Layer *layer, FILE *formula) {
    const PadShape *s = &settings_of(layer)->shape;
    const Placement placement = settings_of(layer)->placement;
    const size_t top = (size_t)-s->top, left = (size_t)-s->left;
    if (placement == KEEPS_MARGINS) {
        fprintf(formula, "Slice(x, [%zu, %zu], [%d, %d], [2, 3])", top, left, slice_end(s->in.h - s->out.h - top),
                slice_end(s->in.w - s->out.w - left));
        return;
    }
    const SizeTerm size = size_term(layer);
    if (placement == KEEPS_CENTRE)
        fprintf(formula, "Div(Sub(sides(x), %s), [2])", size.text);
    else
        fprintf(formula, "[%zu, %zu]", top, left);
    fprintf(formula, "; Slice(x, y, Add(y, %s), [2, 3])", size.text);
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
    .footprint = footprint,
};

const LayerType crop_type = {
    .name = "crop",
    .help = "Takes a margin off the image, or cuts it to a size.",
    .traits = TRAIT_MOVES | TRAIT_SYMMETRIC,
    .options = crop_options,
    .options_bytes = sizeof(CropOptions),
    .expand = expand_crop,
    .forward = forward,
    .backward = backward,
    .onnx = onnx_crop,
    .footprint = footprint,
};
