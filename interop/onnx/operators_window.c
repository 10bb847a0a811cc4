// Convolutions and pools. One over a sequence, [N, C, L], works on an image of one row.
#include "interop/onnx/arithmetic.h"
#include "interop/onnx/operators.h"
#include "net/builder.h"

typedef struct {
    Draft *input;
    size_t rank; // of the graph's tensors
    Pair kernel, stride, dilation;
    size_t pad[SIDE_COUNT];
    bool ceil, sized;
} Window;

static bool take_sizes(Importer *importer, const char *name, size_t count, size_t least, size_t *sizes) {
    const Integers stated = node_integers(importer, name, NO_INPUT);
    for (size_t i = 0; i < count; i++)
        if (stated.count && (stated.count != count || stated.items[i] < (int64_t)least || stated.items[i] > MAX_SIDE))
            return importer_refuse(importer, "its `%s` are not %zu numbers of %zu to %d", name, count, least, MAX_SIDE);
        else
            sizes[i] = stated.count ? (size_t)stated.items[i] : least;
    return !importer->failed;
}

static Pair pair_attribute(Importer *importer, const char *name, size_t rank) {
    size_t sizes[] = {1, 1};
    take_sizes(importer, name, rank - 2, 1, &sizes[4 - rank]);
    return (Pair){sizes[0], sizes[1]};
}

static Pair span_of(const Window *window) {
    return (Pair){(window->kernel.h - 1) * window->dilation.h + 1, (window->kernel.w - 1) * window->dilation.w + 1};
}

// TensorFlow's rule: as little as gives ceil(size / stride) outputs.
static void pad_same(size_t size, size_t span, size_t stride, bool upper, size_t *before, size_t *after) {
    const size_t total = max_size((divide_up(size, stride) - 1) * stride + span, size) - size;
    *before = upper ? total / 2 : total - total / 2;
    *after = total - *before;
}

static void take_padding(Importer *importer, Window *window) {
    size_t *pad = window->pad, stated[SIDE_COUNT] = {0};
    const char *rule = node_text(importer, "auto_pad");
    const bool upper = strcmp(rule, "SAME_UPPER") == 0, listed = !*rule || strcmp(rule, "NOTSET") == 0;
    if (upper || strcmp(rule, "SAME_LOWER") == 0) {
        const Pair span = span_of(window);
        pad_same(window->input->shape.h, span.h, window->stride.h, upper, &pad[SIDE_TOP], &pad[SIDE_BOTTOM]);
        pad_same(window->input->shape.w, span.w, window->stride.w, upper, &pad[SIDE_LEFT], &pad[SIDE_RIGHT]);
        window->sized = window->stride.h * window->stride.w > 1;
    } else if (!listed && strcmp(rule, "VALID") != 0)
        importer_refuse(importer, "its `auto_pad` is \"%.40s\", which ONNX does not have; export the model again",
                        rule);
    else if (listed && take_sizes(importer, "pads", 2 * (window->rank - 2), 0, stated))
        memcpy(pad, window->rank == 4 ? stated : (size_t[SIDE_COUNT]){0, stated[0], 0, stated[1]}, sizeof stated);
}

static const View *window_input(Importer *importer, const Constant *weights) {
    const View *view = node_view(importer, 0);
    const size_t rank = view ? view->dims.rank : 0;
    if (rank != 3 && rank != 4)
        return importer_refuse(
            importer, "works on a tensor with %zu axes; ctrain has windows only over images and sequences", rank);
    if (view->dims.sizes[0] != 1)
        return importer_refuse(importer, "takes parts of a sample as a batch, which ctrain cannot do");
    if (weights && (weights->dims.rank != rank || constant_count(weights) == 0))
        return importer_refuse(importer, "its weights of %s do not suit its input", dims_format(&weights->dims).text);
    if (!weights && !onnx_attribute(importer->node, "kernel_shape"))
        return importer_refuse(importer, "lacks its `kernel_shape`, so the file is damaged; export it again");
    return view;
}

// A convolution's kernel is that of its weights; a pool gives none.
static bool take_window(Importer *importer, const Constant *weights, Window *window) {
    const View *view = window_input(importer, weights);
    if (!view)
        return false;
    const size_t rank = view->dims.rank;
    const Placement placement = placement_image(rank);
    *window = (Window){view_place(importer, view, &placement),
                       rank,
                       weights ? (Pair){rank == 4 ? weights->dims.sizes[2] : 1, weights->dims.sizes[rank - 1]}
                               : pair_attribute(importer, "kernel_shape", rank),
                       pair_attribute(importer, "strides", rank),
                       pair_attribute(importer, "dilations", rank),
                       .ceil = !weights && node_integer(importer, "ceil_mode", 0)};
    if (!importer->failed)
        take_padding(importer, window);
    return !importer->failed;
}

// Takes in a PAD before it, if that has a value of `low` to `high` and leaves each side below `limit`.
static bool absorb_padding(Window *window, double low, double high, Pair limit) {
    const Draft *pad = window->input;
    if (pad->kind != DRAFT_PAD || pad->pad_mode || pad->pad_value < low || pad->pad_value > high || window->ceil)
        return false;
    for (size_t side = 0; side < SIDE_COUNT; side++)
        if (window->pad[side] + pad->sides[side] >= (side == SIDE_TOP || side == SIDE_BOTTOM ? limit.h : limit.w))
            return false;
    for (size_t side = 0; side < SIDE_COUNT; side++)
        window->pad[side] += pad->sides[side];
    window->sized |= pad->sized;
    window->input = pad->inputs[0];
    return true;
}

static bool is_padded(const Window *window) {
    return window->pad[SIDE_TOP] || window->pad[SIDE_LEFT] || window->pad[SIDE_BOTTOM] || window->pad[SIDE_RIGHT];
}

// A last window that would start beyond the image does not count.
static size_t output_side(size_t size, size_t span, size_t stride, size_t before, size_t after, bool ceil) {
    const size_t reach = size + before + after + (ceil ? stride - 1 : 0);
    const size_t windows = reach < span ? 0 : (reach - span) / stride + 1;
    return ceil && windows && (windows - 1) * stride >= size + before ? windows - 1 : windows;
}

static Draft *add_window_keys(Importer *importer, Draft *layer, const Window *window) {
    if (!layer)
        return NULL;
    const bool convolves = draft_has_filters(layer);
    layer->sized = window->sized;
    if (convolves)
        layer = draft_key(importer, layer, "filters = %zu", layer->shape.c);
    layer = draft_key(importer, layer, "kernel = %s", key_pair(window->kernel).text);
    if (!pair_equal(window->stride, convolves ? (Pair){1, 1} : window->kernel))
        layer = draft_key(importer, layer, "stride = %s", key_pair(window->stride).text);
    if (is_padded(window))
        layer = draft_key(importer, layer, "pad = %s", key_sides(window->pad).text);
    if (!pair_equal(span_of(window), window->kernel))
        layer = draft_key(importer, layer, "dilation = %s", key_pair(window->dilation).text);
    return layer;
}

static Draft *new_windowed(Importer *importer, DraftKind kind, const Window *window, size_t channels) {
    const Shape in = window->input->shape;
    const Pair span = span_of(window);
    const size_t *pad = window->pad;
    const Shape out = {channels,
                       output_side(in.h, span.h, window->stride.h, pad[SIDE_TOP], pad[SIDE_BOTTOM], window->ceil),
                       output_side(in.w, span.w, window->stride.w, pad[SIDE_LEFT], pad[SIDE_RIGHT], window->ceil)};
    return add_window_keys(importer, draft_new(importer, kind, window->input, out), window);
}

static void give_image(Importer *importer, const Window *window, Draft *layer) {
    if (!layer)
        return;
    const Shape shape = layer->shape;
    const Placement placement = placement_image(window->rank);
    node_give_view(importer, view_of(importer, layer,
                                     window->rank == 4 ? (Dims){4, {1, shape.c, shape.h, shape.w}}
                                                       : (Dims){3, {1, shape.c, shape.w}},
                                     &placement));
}

static Draft *standardise(Importer *importer, Draft *conv, const Standardisation *standardisation) {
    const Constant *gain = standardisation->gain;
    conv = draft_key(importer, conv, "standardize = true\nstandardize_epsilon = %s",
                     key_number(standardisation->epsilon).text);
    if (!conv || !gain)
        return conv;
    conv->tensors[DRAFT_GAIN] =
        constant_reshape(importer, gain->unscaled ? gain->unscaled : gain, (Dims){1, {conv->shape.c}});
    return draft_key(importer, conv, "gain_factor = %s", key_number(gain->unscaled ? gain->factor : 1).text);
}

// A bias that learns where the weights do not, or the reverse, is a layer of its own.
static Draft *add_bias(Importer *importer, Draft *conv, const Constant *bias) {
    if (!bias || (bias->literal && constant_is_all(importer, bias, 0)))
        return conv;
    Draft *layer = bias->literal == conv->fixed ? conv : draft_alike(importer, DRAFT_SCALE, conv);
    if (!layer)
        return NULL;
    layer->fixed = bias->literal;
    layer->tensors[DRAFT_BIAS] = constant_reshape(importer, bias, (Dims){1, {conv->shape.c}});
    return layer->tensors[DRAFT_BIAS] ? layer : NULL;
}

static void refuse_weights(Importer *importer, const Constant *weights, size_t channels) {
    importer_refuse(importer, "its weights of %s do not suit its bias or its %zu input channels",
                    dims_format(&weights->dims).text, channels);
}

static void read_conv(Importer *importer, int variant) {
    (void)variant;
    const Constant *weights = node_constant(importer, 1), *bias = node_optional_constant(importer, 2);
    Window window;
    if (!weights || !take_window(importer, weights, &window))
        return;
    const size_t filters = weights->dims.sizes[0], groups = (size_t)node_integer(importer, "group", 1),
                 channels = window.input->shape.c;
    if (!groups || channels % groups || channels / groups != weights->dims.sizes[1] ||
        (bias && constant_count(bias) != filters) ||
        (weights->standardisation && weights->standardisation->filters != filters)) {
        refuse_weights(importer, weights, channels);
        return;
    }
    absorb_padding(&window, 0, 0, (Pair){MAX_SIDE, MAX_SIDE});
    Draft *conv = new_windowed(importer, DRAFT_CONV, &window, filters);
    if (groups > 1)
        conv = draft_key(importer, conv, "groups = %zu", groups);
    if (weights->standardisation)
        conv = standardise(importer, conv, weights->standardisation);
    if (!conv)
        return;
    conv->fixed = weights->literal;
    conv->tensors[DRAFT_WEIGHT] =
        constant_reshape(importer, weights, (Dims){4, {filters, channels / groups, window.kernel.h, window.kernel.w}});
    give_image(importer, &window, add_bias(importer, conv, bias));
}

// One axis of a transposed convolution, whose padding is taken off its output. A `wanted` size above 0 decides that
// padding. Returns the output's size, or 0.
static size_t transposed_side(size_t full, size_t wanted, bool upper, size_t *before, size_t *after, size_t *extra) {
    if (wanted) {
        *extra = max_size(full + *extra, wanted) - full;
        const size_t total = full + *extra - wanted;
        *before = upper ? total / 2 : total - total / 2;
        *after = total - *before;
    }
    return max_size(full + *extra, *before + *after) - *before - *after;
}

// `output_shape` may list the batch and the channels too. Zeros if the padding decides.
static Pair wanted_size(Importer *importer, const Window *window) {
    const size_t count =
        node_integers(importer, "output_shape", NO_INPUT).count == window->rank ? window->rank : window->rank - 2;
    const Shape in = window->input->shape;
    size_t sizes[4] = {0};
    if (!onnx_attribute(importer->node, "output_shape") && strstr(node_text(importer, "auto_pad"), "SAME"))
        return (Pair){in.h * window->stride.h, in.w * window->stride.w};
    take_sizes(importer, "output_shape", count, 0, &sizes[4 - count]);
    return (Pair){window->rank == 4 ? sizes[2] : 0, sizes[3]};
}

static Draft *new_transposed(Importer *importer, Window *window, size_t filters) {
    const Shape in = window->input->shape;
    const Pair span = span_of(window), wanted = wanted_size(importer, window);
    const bool upper = strcmp(node_text(importer, "auto_pad"), "SAME_UPPER") == 0;
    size_t *pad = window->pad, extra[2] = {0};
    take_sizes(importer, "output_padding", window->rank - 2, 0, &extra[4 - window->rank]);
    const Shape out = {filters,
                       transposed_side((in.h - 1) * window->stride.h + span.h, wanted.h, upper, &pad[SIDE_TOP],
                                       &pad[SIDE_BOTTOM], &extra[0]),
                       transposed_side((in.w - 1) * window->stride.w + span.w, wanted.w, upper, &pad[SIDE_LEFT],
                                       &pad[SIDE_RIGHT], &extra[1])};
    window->sized = false;
    Draft *layer = add_window_keys(importer, draft_new(importer, DRAFT_CONV_TRANSPOSE, window->input, out), window);
    return extra[0] || extra[1]
               ? draft_key(importer, layer, "output_pad = %s", key_pair((Pair){extra[0], extra[1]}).text)
               : layer;
}

// Its weights are [channels, filters / groups, h, w].
static void read_conv_transpose(Importer *importer, int variant) {
    (void)variant;
    const Constant *weights = node_constant(importer, 1), *bias = node_optional_constant(importer, 2);
    Window window;
    if (!weights || !take_window(importer, weights, &window))
        return;
    const size_t groups = (size_t)node_integer(importer, "group", 1), channels = window.input->shape.c,
                 depth = weights->dims.sizes[1];
    if (!groups || channels % groups || channels != weights->dims.sizes[0] ||
        (bias && constant_count(bias) != groups * depth)) {
        refuse_weights(importer, weights, channels);
        return;
    }
    Draft *conv = new_transposed(importer, &window, groups * depth);
    if (groups > 1)
        conv = draft_key(importer, conv, "groups = %zu", groups);
    if (!conv)
        return;
    conv->fixed = weights->literal;
    conv->tensors[DRAFT_WEIGHT] =
        constant_reshape(importer, weights, (Dims){4, {channels, depth, window.kernel.h, window.kernel.w}});
    give_image(importer, &window, add_bias(importer, conv, bias));
}

// A window that covers its input is taken for a global pool, unless it is an encoder's last halving.
static bool is_global(const Importer *importer, const Window *window) {
    const Shape in = window->input->shape;
    const bool halves = pair_equal(window->kernel, (Pair){2, 2}) && pair_equal(window->stride, window->kernel);
    return importer->size_is_fixed && !is_padded(window) && pair_equal(window->kernel, (Pair){in.h, in.w}) &&
           !window->ceil && !(importer->gives_map && halves);
}

static void read_pool(Importer *importer, int kind) {
    Window window;
    if (!take_window(importer, NULL, &window))
        return;
    if (!pair_equal(span_of(&window), window.kernel))
        importer_refuse(importer, "ctrain's pools have no dilation");
    bool counts_padding = node_integer(importer, "count_include_pad", 0) || !is_padded(&window);
    if (kind == DRAFT_MAX_POOL)
        absorb_padding(&window, -MAX_REAL, -MAX_REAL / 4, window.kernel);
    else if (counts_padding)
        absorb_padding(&window, 0, 0, window.kernel);
    const Shape in = window.input->shape;
    Draft *pool;
    if (window.kernel.h * window.kernel.w * window.stride.h * window.stride.w == 1 && !is_padded(&window))
        pool = window.input;
    else if (is_global(importer, &window))
        pool = draft_global_pool(importer, kind, window.input);
    else {
        pool = new_windowed(importer, kind, &window, in.c);
        pool = window.ceil ? draft_key(importer, pool, "rounding = ceil") : pool;
        pool = kind == DRAFT_AVG_POOL && !counts_padding ? draft_key(importer, pool, "count_padding = false") : pool;
    }
    give_image(importer, &window, pool);
}

static void read_global_pool(Importer *importer, int reduction) {
    const View *view = node_view(importer, 0);
    if (view && view->dims.rank < 3)
        importer_refuse(importer, "its input has no pixels");
    else if (view)
        node_give_view(importer, view_reduce(importer, view, axes_from(2, view->dims.rank), reduction));
}

const Operator window_operators[] = {
    {"Conv", .read = read_conv},
    {"ConvTranspose", .read = read_conv_transpose},
    {"MaxPool", .read = read_pool, .variant = DRAFT_MAX_POOL},
    {"AveragePool", .read = read_pool, .variant = DRAFT_AVG_POOL},
    {"GlobalMaxPool", .read = read_global_pool, .variant = REDUCE_MAX},
    {"GlobalAveragePool", .read = read_global_pool, .variant = REDUCE_MEAN},
    {0},
};
