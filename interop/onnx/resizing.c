#include "interop/onnx/resizing.h"

#include <ctype.h>

static bool keeps_axes_apart(const Placement *placement, Dims from, Dims to) {
    for (size_t axis = 0; axis < from.rank; axis++) {
        const Role role = placement->roles[axis];
        if (from.sizes[axis] != to.sizes[axis] &&
            (role == ON_CHANNELS || (placement_axes(placement, to, role) & ~(1U << axis))))
            return false;
    }
    return !placement->width;
}

bool placement_resizing(const View *view, Dims dims, Placement *placement) {
    if (placement_present(view, placement) && keeps_axes_apart(placement, view->dims, dims))
        return true;
    *placement = placement_image(dims.rank);
    if (keeps_axes_apart(placement, view->dims, dims))
        return true;
    *placement = placement_channels_last(dims.rank);
    return keeps_axes_apart(placement, view->dims, dims);
}

static bool is_halved(Shape in, Shape out) {
    return in.h == 2 * out.h && in.w == 2 * out.w;
}

const View *view_resize(Importer *importer, const View *view, Dims dims, const Placement *placement, UpsampleMode mode,
                        bool to_match) {
    Draft *input = view_place(importer, view, placement);
    if (!input)
        return NULL;
    const Shape shape = placement_shape(placement, dims);
    const bool pools = is_halved(input->shape, shape) && mode != UPSAMPLE_CORNERS && !to_match;
    const DraftKind kind = !pools ? DRAFT_UPSAMPLE : mode == UPSAMPLE_NEAREST ? DRAFT_MAX_POOL : DRAFT_AVG_POOL;
    Draft *layer = draft_new(importer, kind, input, shape);
    if (pools)
        layer = draft_key(importer, layer, mode == UPSAMPLE_NEAREST ? "kernel = 1\nstride = 2" : "kernel = 2");
    else if (mode != UPSAMPLE_NEAREST)
        layer =
            draft_key(importer, layer, "mode = bilinear%s", mode == UPSAMPLE_CORNERS ? "\nalign_corners = true" : "");
    if (layer)
        layer->matches_size = to_match;
    return view_of(importer, layer, dims, placement);
}

// Each axis of `dims` must be one of the view's, perhaps with an axis of copies after it. Gives them without the
// copies.
static bool dims_without_copies(const View *view, Dims dims, Dims *single) {
    const Dims wide = view->dims, narrow = view->unexpanded->dims;
    size_t next = 0;
    *single = dims;
    for (size_t axis = 0; axis < dims.rank; axis++, next++) {
        if (next >= wide.rank || wide.sizes[next] != narrow.sizes[next])
            return false;
        single->sizes[axis] = wide.sizes[next];
        if (dims.sizes[axis] == single->sizes[axis])
            continue;
        if (++next == wide.rank || narrow.sizes[next] != 1 ||
            dims.sizes[axis] != single->sizes[axis] * wide.sizes[next])
            return false;
    }
    return next == wide.rank;
}

const View *view_join_copies(Importer *importer, const View *view, Dims dims) {
    Dims single;
    Placement placement;
    if (!view->unexpanded || dims.rank != 4 || !dims_without_copies(view, dims, &single))
        return NULL;
    const View *image = view_reshape(importer, view->unexpanded, single);
    return image && placement_resizing(image, dims, &placement)
               ? view_resize(importer, image, dims, &placement, UPSAMPLE_NEAREST, false)
               : NULL;
}

// A constant transposed convolution, in which each input channel fills one pixel of each block.
const View *view_shuffle_pixels(Importer *importer, const View *view, size_t side) {
    const Placement placement = placement_image(4);
    Draft *input = view_place(importer, view, &placement);
    if (!input)
        return NULL;
    const Shape in = input->shape, out = {in.c / (side * side), in.h * side, in.w * side};
    Draft *layer = draft_key(importer, draft_new(importer, DRAFT_CONV_TRANSPOSE, input, out),
                             "filters = %zu\nkernel = %zu\nstride = %zu\ngroups = %zu", out.c, side, side, out.c);
    Constant *weights = constant_new(importer, (Dims){4, {in.c, 1, side, side}}, false);
    if (!layer || !weights)
        return NULL;
    for (size_t channel = 0, block = side * side; channel < in.c; channel++)
        constant_set(weights, channel * block + channel % block, 1);
    layer->fixed = true;
    layer->tensors[DRAFT_WEIGHT] = weights;
    return view_of(importer, layer, (Dims){4, {1, out.c, out.h, out.w}}, &placement);
}

// Whether it brings back a summary of a larger map: one pixel, or the means of a pyramid's cells.
static bool spreads_summary(const Draft *layer) {
    const Draft *source = layer->inputs[0];
    while (source->input_count == 1 && draft_has_size_of(source, source->inputs[0]))
        source = source->inputs[0];
    return shape_pixels(source->shape) == 1 ||
           (source->kind == DRAFT_AVG_POOL && draft_has_size_of(source->inputs[0], layer));
}

// As the modules of a Sequential are named.
static bool reads_as_size(const char *name) {
    return isdigit((unsigned char)*name) && !name[strspn(name, "0123456789xX")];
}

static Draft *state_size(Importer *importer, Draft *layer, const Draft *alike) {
    const Shape in = layer->inputs[0]->shape, out = layer->shape;
    const bool whole = out.h % in.h == 0 && out.w % in.w == 0;
    if (alike && (!whole || layer->matches_size || spreads_summary(layer)))
        return draft_key(importer, layer, "size = %s", alike->name);
    layer->sized |= !whole;
    return whole ? draft_key(importer, layer, "factor = %s", key_pair((Pair){out.h / in.h, out.w / in.w}).text)
                 : draft_key(importer, layer, "size = %zux%zu", out.h, out.w);
}

bool resizing_state_sizes(Importer *importer, const Sections *sections) {
    for (Draft **layer = sections->layers; layer < sections->layers + sections->count; layer++) {
        if ((*layer)->kind != DRAFT_UPSAMPLE)
            continue;
        Draft **alike = sections->layers;
        while (alike < layer && (!draft_has_size_of(*alike, *layer) || reads_as_size((*alike)->name)))
            alike++;
        if (!state_size(importer, *layer, alike < layer ? *alike : NULL))
            return false;
    }
    return true;
}
