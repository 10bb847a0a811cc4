// y = a run of the input's channels.
//
// Successive slices of one input that do not overlap form a family. It fills one gradient between its members, last to
// first, which is zeroed only if they leave a gap.
#include "net/builder.h"
#include "net/step.h"

typedef struct {
    size_t first, count;
    size_t elder; // the layer before it in its family, or NET_NONE
} Slice;

static const Option options[] = {
    {"first", OPTION_SIZE, offsetof(Slice, first), "0", 0, TENSOR_MAX_ELEMENTS,
     .help = "The first channel, counted from 0."},
    {"count", OPTION_SIZE, offsetof(Slice, count), NULL, 1, TENSOR_MAX_ELEMENTS,
     .help = "The number of channels; without it, all the rest."},
    {0},
};

static const Slice *slice_at(const Net *net, size_t layer) {
    return net->layers[layer].settings;
}

static size_t find_elder(const Builder *builder, const Slice *slice) {
    const Net *net = builder->net;
    const size_t input = builder->inputs[0];
    size_t elder = builder_last(builder);
    while (elder > input && (net->layers[elder].type != builder->type || net->layers[elder].inputs[0] != input))
        elder--;
    if (elder == input)
        return NET_NONE;
    for (size_t member = elder; member != NET_NONE; member = slice_at(net, member)->elder) {
        const Slice *other = slice_at(net, member);
        if (other->first < slice->first + slice->count && slice->first < other->first + other->count)
            return NET_NONE;
    }
    return elder;
}

static bool expand(Builder *builder, const void *values) {
    Slice slice = *(const Slice *)values;
    const Shape in = builder_shape(builder, builder->inputs[0]);
    if (slice.first >= in.c)
        return fail_key(builder, "first", "starts at channel %zu, but its input has channels 0 to %zu; lower `first`",
                        slice.first, in.c - 1);
    if (slice.count > in.c - slice.first)
        return fail_key(builder, "count",
                        "takes %zu channels from channel %zu on, but its input has %zu; use a `count` of at most %zu",
                        slice.count, slice.first, in.c, in.c - slice.first);
    if (!slice.count)
        slice.count = in.c - slice.first;
    slice.elder = find_elder(builder, &slice);
    if (!builder_add_own(builder, (Shape){slice.count, in.h, in.w}))
        return false;
    BUILDER_FINGERPRINT(builder, slice.first);
    return builder_set_settings(builder, &slice, sizeof slice);
}

static Buffer forward(Step *step, const Layer *layer, const Fusion *fusion) {
    (void)fusion;
    const Slice *slice = layer->settings;
    const size_t channels = step->net->layers[layer->inputs[0]].shape.c;
    const Buffer x = step_value(step, layer->inputs[0]);
    if (slice->count == channels)
        return x;
    const Buffer y = step_tensor(step, layer->shape, NO_BUFFER, NO_BUFFER);
    const CopyChannelsOp op = {.pixels = step->records * shape_pixels(layer->shape),
                               .count = slice->count,
                               .x_channels = channels,
                               .x_first = slice->first,
                               .y_channels = slice->count,
                               .x = step_address(step, x),
                               .y = step_address(step, y)};
    STEP_CALL(step, copy_channels, &op);
    return y;
}

// The nearest earlier member of the family that has a backward pass, or NET_NONE.
static size_t next_writer(const Step *step, size_t layer) {
    do
        layer = slice_at(step->net, layer)->elder;
    while (layer != NET_NONE && !step_needs_gradient(step, layer));
    return layer;
}

static Buffer new_gradient(Step *step, size_t layer, Shape in) {
    size_t written = 0;
    for (size_t member = layer; member != NET_NONE; member = next_writer(step, member))
        written += slice_at(step->net, member)->count;
    const Buffer dx = step_tensor(step, in, NO_BUFFER, NO_BUFFER);
    if (written < in.c)
        step_zero(step, dx, step_count(step, in) * step->device->element_bytes);
    return dx;
}

static void backward(Step *step, const Layer *layer, const Fusion *fusion, Buffer dy) {
    const Slice *slice = layer->settings;
    const Shape in = step->net->layers[layer->inputs[0]].shape;
    if (slice->count == in.c) {
        step_give_gradient(step, layer->inputs[0], dy, false);
        return;
    }
    const Buffer begun = step_state(step, fusion->tail)->kept;
    const Buffer dx = begun != NO_BUFFER ? begun : new_gradient(step, fusion->tail, in);
    const CopyChannelsOp op = {.pixels = step->records * shape_pixels(in),
                               .count = slice->count,
                               .x_channels = slice->count,
                               .y_channels = in.c,
                               .y_first = slice->first,
                               .x = step_address(step, dy),
                               .y = step_address(step, dx)};
    STEP_CALL(step, copy_channels, &op);
    const size_t next = next_writer(step, fusion->tail);
    if (next == NET_NONE)
        step_give_gradient(step, layer->inputs[0], dx, false);
    else
        step_state(step, next)->kept = dx;
}

static void onnx(const Layer *layer, FILE *formula) {
    const Slice *slice = layer->settings;
    fprintf(formula, "Slice(x, [%zu], [%zu], [1])", slice->first, slice->first + slice->count);
}

const LayerType slice_type = {
    .name = "slice",
    .help = "A run of the input's channels. To split a tensor, give it one slice for each part.",
    .traits = TRAIT_MOVES | TRAIT_PER_PIXEL,
    .options = options,
    .options_bytes = sizeof(Slice),
    .expand = expand,
    .forward = forward,
    .backward = backward,
    .onnx = onnx,
};
