#include "interop/onnx/arithmetic.h"

#include "interop/onnx/movement.h"
#include "interop/onnx/patterns.h"

enum { MAX_BRANCHES = 8 }; // a reduction over so few runs of channels is done on their slices

// An expanded view is taken as it was before, if the other has its full size.
static const View *least_of(const View *view, const View *other) {
    return view->unexpanded && dims_equal(&view->dims, &other->dims) ? view->unexpanded : view;
}

const View *view_combine(Importer *importer, DraftKind kind, const View *a, const View *b, double b_factor) {
    Dims dims;
    if (!a || !b || !broadcast_dims(importer, a->dims, b->dims, &dims))
        return NULL;
    a = least_of(a, b);
    b = least_of(b, a);
    // Views that differ only in their layers need no placement.
    if (dims_equal(&a->dims, &b->dims) && shape_equal(a->layer->shape, b->layer->shape) &&
        a->run_count == b->run_count && memcmp(a->runs, b->runs, a->run_count * sizeof(Run)) == 0)
        return view_over(importer, a, make_combination(importer, kind, a->layer, b->layer, b_factor));
    const Placement placement = placement_pair(a, b);
    Draft *first = view_place(importer, a, &placement), *second = view_place(importer, b, &placement);
    return view_of(importer, make_combination(importer, kind, first, second, b_factor), dims, &placement);
}

static Dims reduced_dims(Dims dims, unsigned axes) {
    for (size_t axis = 0; axis < dims.rank; axis++)
        dims.sizes[axis] = axes >> axis & 1 ? 1 : dims.sizes[axis];
    return dims;
}

static const View *scaled(Importer *importer, const View *view, double factor, bool sized) {
    Draft *layer = view ? make_affine(importer, view->layer, factor, 0) : NULL;
    if (layer && factor != 1)
        layer->sized |= sized;
    return view_over(importer, view, layer);
}

static const View *reduce_branches(Importer *importer, const View *view, size_t axis, Reduction reduction) {
    const size_t count = view->dims.sizes[axis];
    const View *total = view_slice(importer, view, axis, 0, 1, 1);
    for (size_t i = 1; i < count; i++)
        total = view_combine(importer, reduction == REDUCE_MAX ? DRAFT_MAX : DRAFT_ADD, total,
                             view_slice(importer, view, axis, i, 1, 1), 1);
    return scaled(importer, total, reduction == REDUCE_MEAN ? 1 / (double)count : 1, false);
}

// Pools down to `shape`, each side of which is the input's or 1.
static Draft *reduce_to(Importer *importer, Draft *layer, Shape shape, Reduction reduction) {
    const DraftKind kind = reduction == REDUCE_MAX ? DRAFT_MAX_POOL : DRAFT_AVG_POOL;
    if (!layer)
        return NULL;
    const Shape in = layer->shape;
    if (shape_pixels(shape) == 1 && shape_pixels(in) > 1)
        layer = draft_global_pool(importer, kind, layer);
    else if (shape_pixels(shape) < shape_pixels(in)) {
        layer = draft_key(importer, draft_new(importer, kind, layer, (Shape){in.c, shape.h, shape.w}), "kernel = %s",
                          key_pair((Pair){in.h / shape.h, in.w / shape.w}).text);
        if (layer)
            layer->sized = true;
    }
    if (shape.c < in.c)
        layer = draft_key(
            importer, draft_new(importer, DRAFT_CHANNEL_MEAN, layer, shape),
            "filters = 1\nkernel = 1\nbias = false\ninit = constant\ninit_mean = %s ; the mean of the channels",
            key_number(1 / (double)in.c).text);
    return layer;
}

// Whether the axes are all or none of those on each of C, H and W.
static bool covers_roles(const Placement *placement, Dims dims, unsigned axes) {
    for (Role role = ON_CHANNELS; role <= ON_COLUMNS; role++) {
        const unsigned all = placement_axes(placement, dims, role);
        if ((all & axes) && (all & ~axes))
            return false;
    }
    return true;
}

const View *view_reduce(Importer *importer, const View *view, unsigned axes, Reduction reduction) {
    if (!view)
        return NULL;
    const Dims dims = reduced_dims(view->dims, axes);
    const size_t count = dims_count(&view->dims) / dims_count(&dims);
    Placement placement;
    const bool present = placement_present(view, &placement);
    const unsigned on_channels = present ? axes & placement_axes(&placement, view->dims, ON_CHANNELS) : 0;
    if (!present || !covers_roles(&placement, view->dims, axes) || (on_channels && reduction == REDUCE_MAX)) {
        const size_t axis = on_channels ? (size_t)__builtin_ctz(on_channels) : 0;
        if (on_channels && view->dims.sizes[axis] == count && count <= MAX_BRANCHES)
            return reduce_branches(importer, view, axis, reduction);
        placement = placement_channels(view, ~axes);
    }
    Draft *layer =
        reduce_to(importer, view_place(importer, view, &placement), placement_shape(&placement, dims), reduction);
    return scaled(importer, view_of(importer, layer, dims, &placement), reduction == REDUCE_SUM ? (double)count : 1,
                  !on_channels);
}

const View *view_weigh(Importer *importer, const View *view, DraftKind kind, size_t tensor, const Constant *constant,
                       bool learnt) {
    if (!view || !constant)
        return NULL;
    unsigned axes = 0;
    for (size_t axis = 0; axis < view->dims.rank; axis++)
        axes |= (unsigned)(constant->dims.sizes[axis] > 1) << axis;
    const Placement placement = placement_channels(view, axes);
    Draft *layer = draft_alike(importer, kind, axes ? view_place(importer, view, &placement) : view->layer);
    if (!layer)
        return NULL;
    layer->fixed = !learnt;
    layer->tensors[tensor] = constant_reshape(importer, constant_transpose(importer, constant, placement.order),
                                              (Dims){1, {constant_count(constant)}});
    if (!layer->tensors[tensor])
        return NULL;
    return axes ? view_of(importer, layer, view->dims, &placement) : view_over(importer, view, layer);
}
