#include "interop/onnx/view.h"

enum { MAX_PIECES = 2 * MAX_RANK };

// A view's runs, cut where one axis ends and the next begins. Axis i has those from first[i] to first[i + 1].
typedef struct {
    Run runs[MAX_PIECES];
    size_t first[MAX_RANK + 1];
} Pieces;

// Fails if an axis ends where no run can be cut, as after a shuffle that is split in another way.
static bool cut_at_axes(const View *view, Pieces *pieces) {
    size_t count = 0, next = 0;
    Run run = {1, 1};
    for (size_t axis = 0; axis < view->dims.rank; axis++) {
        pieces->first[axis] = count;
        for (size_t left = view->dims.sizes[axis]; left > 1;) {
            run = run.size == 1 ? view->runs[next++] : run;
            const size_t taken = min_size(left, run.size);
            if (left % taken || run.size % taken)
                return false;
            run.size /= taken;
            left /= taken;
            pieces->runs[count++] = (Run){taken, run.stride * run.size};
        }
    }
    pieces->first[view->dims.rank] = count;
    return true;
}

// Joins it to the last run if it can. Fails if there is no room.
static bool append_run(View *view, Run run) {
    Run *last = view->run_count ? &view->runs[view->run_count - 1] : NULL;
    if (last && last->stride == run.size * run.stride)
        *last = (Run){last->size * run.size, run.stride};
    else if (run.size > 1 && view->run_count == MAX_RANK)
        return false;
    else if (run.size > 1)
        view->runs[view->run_count++] = run;
    return true;
}

static View *copy_of(Importer *importer, const View *view) {
    View *copy = view ? importer_allocate(importer, 1, sizeof *copy) : NULL;
    if (copy) {
        *copy = *view;
        copy->unexpanded = NULL;
    }
    return copy;
}

const View *view_over(Importer *importer, const View *view, Draft *layer) {
    View *copy = layer ? copy_of(importer, view) : NULL;
    if (copy)
        copy->layer = layer;
    return copy;
}

const View *view_reshape(Importer *importer, const View *view, Dims dims) {
    View *copy = copy_of(importer, view);
    if (copy)
        copy->dims = dims;
    return copy;
}

// The number of groups, if the view is a shuffle of its layer's channels; else 0.
static size_t shuffled_groups(const View *view) {
    const size_t pixels = shape_pixels(view->layer->shape);
    const Run *runs = view->runs;
    const bool keeps_pixels =
        pixels == 1 ? view->run_count == 2 : view->run_count == 3 && runs[2].size == pixels && runs[2].stride == 1;
    return keeps_pixels ? runs[1].size : 0;
}

static Draft *add_order_keys(Importer *importer, Draft *reshape, const View *view) {
    char split[MAX_RANK * 24] = "", order[MAX_RANK * 24] = "";
    size_t sizes[MAX_RANK];
    for (size_t i = 0; i < view->run_count; i++) {
        size_t place = 0; // in the layer's own order
        for (size_t k = 0; k < view->run_count; k++)
            place += view->runs[k].stride > view->runs[i].stride;
        sizes[place] = view->runs[i].size;
        snprintf(order + strlen(order), sizeof order - strlen(order), "%s%zu", i ? ", " : "", place);
    }
    for (size_t i = 0; i < view->run_count; i++)
        snprintf(split + strlen(split), sizeof split - strlen(split), "%s%zu", i ? ", " : "", sizes[i]);
    return draft_key(importer, reshape, "split = %s\norder = %s", split, order);
}

// A layer whose output, in C,H,W order, is the view in row-major order.
static Draft *rearrange(Importer *importer, const View *view, Shape shape) {
    Draft *source = view->layer, *draft;
    const bool reorders = view->run_count > 1;
    const size_t groups = shape_equal(shape, source->shape) ? shuffled_groups(view) : 0;
    if (!groups && source->kind == DRAFT_RESHAPE && !source->reorders)
        source = source->inputs[0];
    if (!reorders && shape_equal(shape, view->layer->shape))
        return view->layer;
    if (!reorders && shape_equal(shape, source->shape))
        return source;
    if (groups)
        draft = draft_key(importer, draft_alike(importer, DRAFT_SHUFFLE, source), "groups = %zu", groups);
    else {
        draft = draft_new(importer, DRAFT_RESHAPE, source, shape);
        if (shape_pixels(shape) > 1)
            draft = draft_key(importer, draft, "shape = %zux%zux%zu", shape.c, shape.h, shape.w);
        draft = reorders ? add_order_keys(importer, draft, view) : draft;
    }
    if (!draft)
        return NULL;
    if (source->rearranged && strcmp(source->rearranged->keys, draft->keys) == 0)
        return source->rearranged;
    draft->node = view->mover ? view->mover : draft->node;
    draft->reorders = reorders;
    draft->sized = !groups && shape_pixels(source->shape) > 1;
    return source->rearranged = draft;
}

static bool transpose_runs(const View *view, const size_t *order, View *result) {
    bool moves = false;
    for (size_t axis = 0, last = 0; axis < view->dims.rank; axis++) {
        result->dims.sizes[axis] = view->dims.sizes[order[axis]];
        moves |= result->dims.sizes[axis] > 1 && order[axis] < last;
        last = result->dims.sizes[axis] > 1 ? order[axis] : last;
    }
    Pieces pieces;
    if (!moves || !cut_at_axes(view, &pieces))
        return !moves;
    result->run_count = 0;
    for (size_t axis = 0; axis < view->dims.rank; axis++)
        for (size_t i = pieces.first[order[axis]]; i < pieces.first[order[axis] + 1]; i++)
            if (!append_run(result, pieces.runs[i]))
                return false;
    return true;
}

static const View *transposed(Importer *importer, const View *view, const size_t *order, const OnnxNode *mover) {
    View *result = copy_of(importer, view);
    if (!result)
        return NULL;
    result->mover = mover;
    if (transpose_runs(view, order, result))
        return result;
    // A view of one run can be cut anywhere.
    const View plain = {
        rearrange(importer, view, view->layer->shape), view->dims, {{dims_count(&view->dims), 1}}, .run_count = 1};
    return plain.layer ? transposed(importer, &plain, order, mover) : NULL;
}

const View *view_transpose(Importer *importer, const View *view, const size_t *order) {
    return transposed(importer, view, order, importer->node);
}

Draft *view_place(Importer *importer, const View *view, const Placement *placement) {
    const View *ordered = view ? transposed(importer, view, placement->order, view->mover) : NULL;
    return ordered ? rearrange(importer, ordered, placement_shape(placement, view->dims)) : NULL;
}

const View *view_of(Importer *importer, Draft *layer, Dims dims, const Placement *placement) {
    View *view = layer ? copy_of(importer, &(View){.layer = layer, .dims = dims}) : NULL;
    size_t strides[MAX_RANK] = {0};
    for (size_t i = dims.rank, stride = 1; i-- > 0; stride *= dims.sizes[placement->order[i]])
        strides[placement->order[i]] = stride;
    for (size_t axis = 0; view && axis < dims.rank; axis++)
        append_run(view, (Run){dims.sizes[axis], strides[axis]});
    return view;
}

Shape placement_shape(const Placement *placement, Dims dims) {
    size_t sizes[] = {1, 1, 1};
    for (size_t axis = 0; axis < dims.rank; axis++)
        sizes[placement->roles[axis]] *= dims.sizes[axis];
    if (placement->width && sizes[ON_ROWS] % placement->width == 0)
        return (Shape){sizes[ON_CHANNELS], sizes[ON_ROWS] / placement->width, placement->width};
    return (Shape){sizes[ON_CHANNELS], sizes[ON_ROWS], sizes[ON_COLUMNS]};
}

unsigned placement_axes(const Placement *placement, Dims dims, Role role) {
    unsigned axes = 0;
    for (size_t axis = 0; axis < dims.rank; axis++)
        axes |= (unsigned)(dims.sizes[axis] > 1 && placement->roles[axis] == role) << axis;
    return axes;
}

// Orders the axes by their roles, and within a role by falling strides, or else as they come.
static void sort_axes(Placement *placement, size_t rank, const size_t *strides) {
    for (size_t axis = 0; axis < rank; axis++) {
        size_t place = 0;
        for (size_t other = 0; other < rank; other++)
            place += placement->roles[other] != placement->roles[axis]
                         ? placement->roles[other] < placement->roles[axis]
                     : strides && strides[other] != strides[axis] ? strides[other] > strides[axis]
                                                                  : other < axis;
        placement->order[place] = axis;
    }
}

// The stride of each axis's outermost run; SIZE_MAX for one of size 1. Returns whether each axis is a single run.
static bool find_strides(const View *view, size_t strides[MAX_RANK]) {
    Pieces pieces;
    const bool cut = cut_at_axes(view, &pieces);
    bool single = cut;
    for (size_t axis = 0; axis < view->dims.rank; axis++) {
        strides[axis] = cut && view->dims.sizes[axis] > 1 ? pieces.runs[pieces.first[axis]].stride : SIZE_MAX;
        single = single && pieces.first[axis + 1] - pieces.first[axis] <= 1;
    }
    return single;
}

Placement placement_image(size_t rank) {
    Placement placement = {.width = 0};
    for (size_t axis = 0; axis < rank; axis++)
        placement.roles[axis] = axis < 2 ? ON_CHANNELS : axis + 1 < rank ? ON_ROWS : ON_COLUMNS;
    sort_axes(&placement, rank, NULL);
    return placement;
}

Placement placement_channels_last(size_t rank) {
    Placement placement = {.width = 0};
    for (size_t axis = 1; axis + 1 < rank; axis++)
        placement.roles[axis] = axis + 2 < rank ? ON_ROWS : ON_COLUMNS;
    sort_axes(&placement, rank, NULL);
    return placement;
}

bool placement_present(const View *view, Placement *placement) {
    const Shape shape = view->layer->shape;
    const size_t rank = view->dims.rank, pixels = shape_pixels(shape);
    *placement = placement_image(rank);
    if (view->run_count <= 1 && shape_equal(placement_shape(placement, view->dims), shape))
        return true;
    size_t strides[MAX_RANK];
    if (!find_strides(view, strides))
        return false;
    for (size_t axis = 0; axis < rank; axis++) {
        const size_t stride = strides[axis], span = stride < pixels ? stride * view->dims.sizes[axis] : 0;
        if (span > pixels)
            return false;
        placement->roles[axis] = stride >= pixels ? ON_CHANNELS : span > shape.w ? ON_ROWS : ON_COLUMNS;
        placement->width = stride < shape.w && span > shape.w ? shape.w : placement->width;
    }
    for (size_t axis = 0; placement->width && axis < rank; axis++)
        placement->roles[axis] = placement->roles[axis] == ON_CHANNELS ? ON_CHANNELS : ON_ROWS;
    sort_axes(placement, rank, strides);
    return true;
}

Placement placement_channels(const View *view, unsigned axes) {
    const size_t rank = view->dims.rank;
    Placement placement = {.width = 0};
    size_t strides[MAX_RANK];
    find_strides(view, strides);
    for (size_t axis = 0; axis < rank; axis++)
        placement.roles[axis] = axes >> axis & 1 ? ON_CHANNELS : ON_ROWS;
    sort_axes(&placement, rank, strides);
    const size_t innermost = placement.order[rank - 1];
    if (placement_shape(&placement, view->dims).h == shape_pixels(view->layer->shape))
        placement.width = view->layer->shape.w;
    else if (placement.roles[innermost] == ON_ROWS)
        placement.width = view->dims.sizes[innermost];
    return placement;
}

Placement placement_leading(const View *view, size_t axis) {
    Placement placement;
    if (!placement_present(view, &placement))
        return placement_channels(view, 1U << axis);
    size_t place = 0, outer = 1;
    for (; placement.order[place] != axis; place++)
        outer *= view->dims.sizes[placement.order[place]];
    if (view->dims.sizes[axis] > 1 && (outer > 1 || placement.roles[axis] != ON_CHANNELS))
        return placement_channels(view, 1U << axis);
    memmove(&placement.order[1], &placement.order[0], place * sizeof placement.order[0]);
    placement.order[0] = axis;
    placement.roles[axis] = ON_CHANNELS;
    return placement;
}

Placement placement_along(const View *view, size_t axis) {
    Placement placement;
    if (placement_present(view, &placement) && !placement.width && placement.roles[axis] != ON_CHANNELS &&
        (placement_axes(&placement, view->dims, placement.roles[axis]) & ~(1U << axis)) == 0)
        return placement;
    placement.width = 0;
    for (size_t other = 0; other < view->dims.rank; other++)
        placement.roles[other] = other < axis ? ON_CHANNELS : other == axis ? ON_ROWS : ON_COLUMNS;
    sort_axes(&placement, view->dims.rank, NULL);
    return placement;
}

static bool suits_pair(const Placement *placement, Dims a, Dims b) {
    for (Role role = ON_CHANNELS; role <= ON_COLUMNS; role++) {
        const unsigned of_a = placement_axes(placement, a, role), of_b = placement_axes(placement, b, role);
        if (of_a && of_b && of_a != of_b)
            return false;
    }
    return true;
}

Placement placement_pair(const View *a, const View *b) {
    const View *larger = dims_count(&a->dims) >= dims_count(&b->dims) ? a : b, *smaller = larger == a ? b : a;
    Placement placement;
    if ((placement_present(larger, &placement) && suits_pair(&placement, a->dims, b->dims)) ||
        (placement_present(smaller, &placement) && suits_pair(&placement, a->dims, b->dims)))
        return placement;
    // An axis belongs to both, to the larger only, or to the smaller only, which makes three roles.
    placement.width = 0;
    for (size_t axis = 0; axis < a->dims.rank; axis++)
        placement.roles[axis] = a->dims.sizes[axis] == b->dims.sizes[axis] ? ON_CHANNELS
                                : larger->dims.sizes[axis] > 1             ? ON_ROWS
                                                                           : ON_COLUMNS;
    sort_axes(&placement, a->dims.rank, NULL);
    return placement;
}
