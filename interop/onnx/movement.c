#include "interop/onnx/movement.h"

#include "interop/onnx/resizing.h"
#include "net/layer.h"

const char PAD_MODE_REFLECT[] = "reflect", PAD_MODE_EDGE[] = "edge";

static Dims with_size(Dims dims, size_t axis, size_t size) {
    dims.sizes[axis] = size;
    return dims;
}

static const View *slice_channels(Importer *importer, const View *view, size_t axis, size_t first, size_t count) {
    const Placement placement = placement_leading(view, axis);
    const Dims dims = with_size(view->dims, axis, count);
    const Shape shape = placement_shape(&placement, dims);
    Draft *slice = draft_new(importer, DRAFT_SLICE, view_place(importer, view, &placement), shape);
    if (first)
        slice = draft_key(importer, slice, "first = %zu", shape.c / count * first);
    return view_of(importer, draft_key(importer, slice, "count = %zu", shape.c), dims, &placement);
}

const View *view_slice(Importer *importer, const View *view, size_t axis, size_t first, size_t count, size_t step) {
    if (!view || count == view->dims.sizes[axis])
        return view;
    step = count == 1 ? 1 : step;
    Placement present;
    if (step == 1 && (!placement_present(view, &present) || present.roles[axis] == ON_CHANNELS))
        return slice_channels(importer, view, axis, first, count);
    const Placement placement = placement_along(view, axis);
    const bool rows = placement.roles[axis] == ON_ROWS;
    const size_t rest = view->dims.sizes[axis] - first - (count - 1) * step - 1;
    size_t sides[SIDE_COUNT] = {0};
    sides[rows ? SIDE_TOP : SIDE_LEFT] = first;
    sides[rows ? SIDE_BOTTOM : SIDE_RIGHT] = rest < step ? 0 : rest;
    Draft *layer = draft_crop(importer, view_place(importer, view, &placement), sides);
    const Dims dims = with_size(view->dims, axis, count);
    if (layer && rest >= step)
        layer->sized = true;
    if (step > 1) // a window of one pixel picks it
        layer = draft_key(importer, draft_new(importer, DRAFT_MAX_POOL, layer, placement_shape(&placement, dims)),
                          "kernel = 1\nstride = %s", key_pair(rows ? (Pair){step, 1} : (Pair){1, step}).text);
    return view_of(importer, layer, dims, &placement);
}

const View *view_concat(Importer *importer, const View *const *parts, size_t count, size_t axis) {
    const View *joined = parts[0];
    for (size_t next = 1; joined && next < count;) {
        const Placement placement = placement_leading(joined, axis);
        Draft *inputs[NET_MAX_INPUTS] = {view_place(importer, joined, &placement)};
        Dims dims = joined->dims;
        size_t taken = 1;
        for (; taken < LENGTH(inputs) && next < count; taken++, next++) {
            if (!(inputs[taken] = view_place(importer, parts[next], &placement)))
                return NULL;
            dims.sizes[axis] += parts[next]->dims.sizes[axis];
        }
        Draft *concat = draft_join(importer, DRAFT_CONCAT, inputs, taken, placement_shape(&placement, dims));
        joined = view_of(importer, concat, dims, &placement);
    }
    return joined;
}

const View *view_pad(Importer *importer, const View *view, size_t axis, size_t before, size_t after, const char *mode,
                     double value) {
    if (!view || before + after == 0)
        return view;
    const Placement placement = placement_along(view, axis);
    const bool rows = placement.roles[axis] == ON_ROWS;
    size_t sides[SIDE_COUNT] = {0};
    sides[rows ? SIDE_TOP : SIDE_LEFT] = before;
    sides[rows ? SIDE_BOTTOM : SIDE_RIGHT] = after;
    Draft *pad = draft_pad(importer, view_place(importer, view, &placement), sides, mode, value);
    if (pad && !importer->size_is_fixed && before != after) // such padding is often computed from the size
        pad->sized = true;
    return view_of(importer, pad, with_size(view->dims, axis, before + view->dims.sizes[axis] + after), &placement);
}

const View *view_expand(Importer *importer, const View *view, Dims dims) {
    Placement placement;
    const bool spreads = view && importer->gives_map && dims.rank == 4 && shape_pixels(view->layer->shape) == 1 &&
                         !dims_equal(&dims, &view->dims) && placement_resizing(view, dims, &placement);
    const View *wide = spreads ? view_resize(importer, view, dims, &placement, UPSAMPLE_NEAREST, true) : view;
    for (size_t axis = 0; wide && axis < dims.rank; axis++)
        wide = view_pad(importer, wide, axis, 0, dims.sizes[axis] - wide->dims.sizes[axis], PAD_MODE_EDGE, 0);
    if (!wide || wide == view)
        return wide;
    wide->layer->sized = !spreads;
    View *result = importer_allocate(importer, 1, sizeof *result);
    if (result) {
        *result = *wide;
        result->unexpanded = view;
    }
    return result;
}
