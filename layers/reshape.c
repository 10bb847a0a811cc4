// The input's values in another shape or order.
#include "layers/route.h"
#include "net/builder.h"
#include "net/step.h"

#include <math.h>

typedef struct {
    Shape shape;
    Numbers split, order;
} ReshapeOptions;

typedef struct {
    size_t groups;
} ShuffleOptions;

typedef struct {
    Transposition transposition; // of the input in C,H,W order; its rank is 0 if there is none
    Route route;
} ReshapeSettings;

static const Option reshape_options[] = {
    {"shape", OPTION_SHAPE, offsetof(ReshapeOptions, shape), .help = "The output's CxHxW; without it, a vector."},
    {"split", OPTION_NUMBERS, offsetof(ReshapeOptions, split), NULL, 1, TENSOR_MAX_ELEMENTS,
     .help = "With `order`: the input is first seen as an array of these sizes, at most 8."},
    {"order", OPTION_NUMBERS, offsetof(ReshapeOptions, order), NULL, 0, PERMUTE_MAX_AXES - 1,
     .help = "The new order of that array's axes, counted from 0, as for PyTorch's `permute`."},
    {0},
};

static const Option shuffle_options[] = {
    {"groups", OPTION_SIZE, offsetof(ShuffleOptions, groups), NULL, 1, MAX_CHANNELS,
     "The number of groups that the input has.", .required = true},
    {0},
};

// Its fingerprint is its route, which is the same for two spellings of one rearrangement.
static bool add_layer(Builder *builder, const Transposition *transposition, Shape out, unsigned traits) {
    ReshapeSettings settings = {.transposition = *transposition};
    if (!route_find(&settings.route, builder_shape(builder, builder->inputs[0]), transposition, out))
        return fail_key(builder, "order",
                        "`order` parts all %d axes from their neighbours; do it in two `reshape` layers",
                        PERMUTE_MAX_AXES);
    Layer *layer = builder_add_own(builder, out);
    if (!layer)
        return false;
    layer->traits |= traits | (settings.route.count ? TRAIT_CHEAP : 0);
    builder_fingerprint(builder, &settings.route, sizeof settings.route);
    return builder_set_settings(builder, &settings, sizeof settings);
}

static bool read_transposition(Builder *builder, const ReshapeOptions *reshape, Transposition *transposition) {
    const Shape in = builder_shape(builder, builder->inputs[0]);
    const size_t rank = transposition->rank = reshape->split.count;
    if (rank > PERMUTE_MAX_AXES)
        return fail_key(builder, "split", "`split` gives %zu sizes; use at most %d", rank, PERMUTE_MAX_AXES);
    if (rank != reshape->order.count)
        return fail_key(builder, rank ? "split" : "order",
                        "`split` gives %zu sizes and `order` %zu axes; give both, as in `split = 4, 8, 49` and "
                        "`order = 1, 0, 2`",
                        rank, reshape->order.count);
    double product = 1;
    bool named[PERMUTE_MAX_AXES] = {false};
    for (size_t i = 0; i < rank; i++) {
        const double size = reshape->split.values[i], axis = reshape->order.values[i];
        if (size != floor(size))
            return fail_key(builder, "split", "`split` holds %g; write whole numbers", size);
        if (axis != floor(axis) || axis >= (double)rank || named[(size_t)axis])
            return fail_key(builder, "order", "`order` must name each of the axes 0 to %zu once; correct its %g",
                            rank - 1, axis);
        named[(size_t)axis] = true;
        transposition->sizes[i] = (size_t)size;
        transposition->order[i] = (size_t)axis;
        product *= size;
    }
    if (rank && product != (double)shape_size(in))
        return fail_key(builder, "split",
                        "the sizes of `split` make %.15g values, but its input of " SHAPE_FORMAT
                        " has %zu; make them agree",
                        product, SHAPE_SIDES(in), shape_size(in));
    return true;
}

static bool expand_reshape(Builder *builder, const void *values) {
    const ReshapeOptions *reshape = values;
    const Shape in = builder_shape(builder, builder->inputs[0]);
    const bool flattens = !builder_has(builder, "shape");
    const Shape out = flattens ? (Shape){shape_size(in), 1, 1} : reshape->shape;
    if (shape_size(out) != shape_size(in))
        return fail_key(builder, "shape",
                        SHAPE_FORMAT " holds %zu values, but its input of " SHAPE_FORMAT " has %zu; make them agree",
                        SHAPE_SIDES(out), shape_size(out), SHAPE_SIDES(in), shape_size(in));
    Transposition transposition = {0};
    return read_transposition(builder, reshape, &transposition) &&
           add_layer(builder, &transposition, out, flattens ? TRAIT_FLATTENS : 0);
}

static bool expand_shuffle(Builder *builder, const void *values) {
    const size_t groups = ((const ShuffleOptions *)values)->groups;
    const Shape in = builder_shape(builder, builder->inputs[0]);
    if (in.c % groups)
        return fail_key(builder, "groups", "%zu groups do not divide %zu channels; use a number that does", groups,
                        in.c);
    return add_layer(builder, &(Transposition){4, {groups, in.c / groups, in.h, in.w}, {1, 0, 2, 3}}, in, 0);
}

// With no move to make, the buffer is handed on.
static Buffer travel(Step *step, const Layer *layer, Buffer x, bool backwards) {
    const Route *route = &((const ReshapeSettings *)layer->settings)->route;
    for (size_t i = 0; i < route->count; i++) {
        const Buffer y = step_tensor(step, layer->shape, NO_BUFFER, NO_BUFFER);
        PermuteOp op = route_operation(&route->moves[backwards ? route->count - 1 - i : i], step->records, backwards);
        op.x = step_address(step, x);
        op.y = step_address(step, y);
        STEP_CALL(step, permute, &op);
        x = y;
    }
    return x;
}

static Buffer forward(Step *step, const Layer *layer, const Fusion *fusion) {
    (void)fusion;
    return travel(step, layer, step_value(step, layer->inputs[0]), false);
}

static void backward(Step *step, const Layer *layer, const Fusion *fusion, Buffer dy) {
    (void)fusion;
    step_give_gradient(step, layer->inputs[0], travel(step, layer, dy, true), false);
}

static void onnx(const Layer *layer, FILE *formula) {
    const Transposition *transposition = &((const ReshapeSettings *)layer->settings)->transposition;
    fputs("x", formula);
    if (transposition->rank) {
        fputs("; Reshape(y, [0", formula);
        for (size_t i = 0; i < transposition->rank; i++)
            fprintf(formula, ", %zu", transposition->sizes[i]);
        fputs("]); Transpose(y, perm=[0", formula);
        for (size_t i = 0; i < transposition->rank; i++)
            fprintf(formula, ", %zu", 1 + transposition->order[i]);
        fputs("])", formula);
    }
    if (!layer_is(layer, TRAIT_FLATTENS))
        fprintf(formula, "; Reshape(y, [0, %zu, %zu, %zu])", SHAPE_SIDES(layer->shape));
    else if (transposition->rank)
        fputs("; Flatten(y)", formula);
}

static void onnx_shuffle(const Layer *layer, FILE *formula) {
    const size_t *sizes = ((const ReshapeSettings *)layer->settings)->transposition.sizes;
    fprintf(formula, "Reshape(x, [0, %zu, %zu, -1]); Transpose(y, perm=[0, 2, 1, 3]); Reshape(y, Shape(x))", sizes[0],
            sizes[1]);
}

static Footprint shuffle_footprint(const Layer *layer, ImageAxis axis) {
    (void)layer;
    (void)axis;
    return window_footprint(1, 1, 0);
}

const LayerType reshape_type = {
    .name = "reshape",
    .help =
        "The input's values, taken in C,H,W order, in another shape. With `split` and `order` it transposes them too.",
    .traits = TRAIT_MOVES,
    .options = reshape_options,
    .options_bytes = sizeof(ReshapeOptions),
    .expand = expand_reshape,
    .forward = forward,
    .backward = backward,
    .onnx = onnx,
};

const LayerType channel_shuffle_type = {
    .name = "channel_shuffle",
    .help = "Interleaves groups of channels, as in ShuffleNet: the first channel of each group, then the second of "
            "each, and so on.",
    .traits = TRAIT_MOVES,
    .options = shuffle_options,
    .options_bytes = sizeof(ShuffleOptions),
    .expand = expand_shuffle,
    .forward = forward,
    .backward = backward,
    .onnx = onnx_shuffle,
    .footprint = shuffle_footprint,
};
