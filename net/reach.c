// Follows one axis of a tile through the layers. A pixel is spoilt if it differs from the whole image's, because the
// tile lacks it or something that it reads. Places are in input pixels: a layer's pixel i lies at i · its spacing.
#include "net/reach.h"

#include <math.h>

typedef struct {
    uint32_t over, under; // the spacing, in lowest terms; both 0 if the layer does not move with the input
    uint32_t stride;      // of the layers so far
    bool is_local;
    double start;   // pixels up to this place may be spoilt
    double end;     // and so may those from this far before the tile's end
    double missing; // the layer ends at most this far before the tile does
    double least;   // the halo that keeps borrowed pixels unspoilt, in a tile at the image's edge
} Trace;

static const Trace unplaced = {.stride = 1};

static uint64_t common_divisor(uint64_t a, uint64_t b) {
    return b ? common_divisor(b, a % b) : a;
}

static double spacing(const Trace *trace) {
    return (double)trace->over / trace->under;
}

static bool same_spacing(const Trace *a, const Trace *b) {
    return a->over == b->over && a->under == b->under;
}

// A stride beyond any image's side allows no tiles.
static void follow_stride(Trace *trace, uint32_t stride) {
    const uint64_t multiple = trace->stride / common_divisor(trace->stride, stride) * stride;
    if (multiple > TENSOR_MAX_ELEMENTS)
        trace->is_local = false;
    else
        trace->stride = (uint32_t)multiple;
}

static Footprint footprint_of(const Layer *layer, const Layer *input, ImageAxis axis) {
    if (layer->type->footprint)
        return layer->type->footprint(layer, axis);
    if (layer_is(layer, TRAIT_PER_PIXEL))
        return window_footprint(1, 1, 0);
    const bool keeps_size =
        layer->shape.h == input->shape.h && layer->shape.w == input->shape.w && !layer_is(layer, TRAIT_FLATTENS);
    return keeps_size ? (Footprint){.up = 1, .down = 1, .is_rough = true} : (Footprint){0};
}

// From an input with the side `in` to an output with the side `out`.
static Trace pass_through(const Trace *input, Footprint footprint, size_t in, size_t out) {
    const uint64_t over = (uint64_t)input->over * footprint.down, under = (uint64_t)input->under * footprint.up;
    const uint64_t divisor = common_divisor(over, under);
    if (!divisor || max_size(over, under) / divisor > TENSOR_MAX_ELEMENTS)
        return (Trace){.stride = input->stride};
    const double step = spacing(input), unit = step / (double)footprint.up;
    Trace trace = *input;
    trace.over = (uint32_t)(over / divisor);
    trace.under = (uint32_t)(under / divisor);
    trace.is_local &= !footprint.is_rough;
    trace.start = fmax(input->start - (double)footprint.low * unit, -spacing(&trace));
    trace.end += (double)footprint.high * unit;
    // At another size, rounding may take up to down - 1 more.
    trace.missing += ((double)(in * footprint.up + footprint.down - 1) - (double)(out * footprint.down)) * unit;
    if (footprint.borrowed)
        trace.least = fmax(trace.least,
                           fmax(input->end - step, input->start + input->missing) + (double)footprint.borrowed * step);
    follow_stride(&trace, trace.over);
    return trace;
}

static Trace join(Trace a, Trace b) {
    Trace trace = a.over ? a : b;
    if (a.over && b.over) {
        trace.start = fmax(a.start, b.start);
        trace.end = fmax(a.end, b.end);
        trace.missing = fmax(a.missing, b.missing);
        trace.least = fmax(a.least, b.least);
    }
    trace.is_local = a.is_local && b.is_local && same_spacing(&a, &b);
    follow_stride(&trace, a.stride);
    follow_stride(&trace, b.stride);
    return trace;
}

static void take_size(Trace *trace, const Trace *model) {
    trace->is_local &= same_spacing(trace, model);
    trace->over = model->over;
    trace->under = model->under;
    trace->missing = model->missing;
    follow_stride(trace, model->stride);
}

static Trace trace_layer(const Net *net, const Layer *layer, ImageAxis axis, const Trace *traces) {
    Trace trace = unplaced;
    for (size_t k = 0; k < layer->input_count; k++) {
        const Layer *input = &net->layers[layer->inputs[k]];
        const Trace path = pass_through(&traces[layer->inputs[k]], footprint_of(layer, input, axis),
                                        shape_along(input->shape, axis), shape_along(layer->shape, axis));
        trace = k ? join(trace, path) : path;
    }
    if (layer->size_from != NET_NONE && trace.over)
        take_size(&trace, &traces[layer->size_from]);
    trace.end = fmax(trace.end, trace.missing);
    return trace;
}

static Trace trace_axis(const Net *net, size_t layer, ImageAxis axis) {
    Trace traces[NET_MAX_LAYERS];
    traces[0] = (Trace){.over = 1, .under = 1, .stride = 1, .is_local = true, .start = -1};
    for (size_t i = 1; i <= layer; i++)
        traces[i] = trace_layer(net, &net->layers[i], axis, traces);
    traces[layer].is_local &= same_spacing(&traces[layer], &traces[0]);
    return traces[layer];
}

static size_t halo_of(const Trace *trace) {
    const double rounding = 1e-6; // of spacings such as 1/3
    const double halo = floor(fmax(fmax(trace->start + 1, trace->end), trace->least) + rounding);
    return trace->over ? (size_t)fmin(fmax(halo, 0), TENSOR_MAX_ELEMENTS) : 0;
}

Reach net_reach(const Net *net, size_t layer) {
    const Trace rows = trace_axis(net, layer, ALONG_HEIGHT), columns = trace_axis(net, layer, ALONG_WIDTH);
    return (Reach){
        {rows.stride, columns.stride}, rows.is_local && columns.is_local, {halo_of(&rows), halo_of(&columns)}};
}
