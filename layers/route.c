#include "layers/route.h"

enum { MAX_AXES = 2 * PERMUTE_MAX_AXES };

typedef struct {
    size_t size, stride;
} Axis;

// The values in the order reached so far, as steps through the memory that holds them. The last axis varies fastest.
typedef struct {
    size_t rank;
    Axis axes[MAX_AXES];
} View;

// An axis that continues the last one in memory becomes part of it.
static void append_axis(View *view, Axis axis) {
    Axis *last = view->rank ? &view->axes[view->rank - 1] : NULL;
    if (axis.size == 1)
        return;
    if (last && last->stride == axis.size * axis.stride)
        *last = (Axis){last->size * axis.size, axis.stride};
    else
        view->axes[view->rank++] = axis;
}

static View stored_view(size_t size) {
    View view = {0};
    append_axis(&view, (Axis){size, 1});
    return view;
}

// Transposes without moving a value. False, with the view unchanged, if the transposition's axes cut across the view's,
// or one move could no longer store the result.
static bool transpose_view(View *view, const Transposition *transposition) {
    View rest = *view;
    Axis pieces[MAX_AXES];
    size_t starts[PERMUTE_MAX_AXES + 1] = {0}, count = 0; // of each axis's pieces
    Axis *next = rest.axes;
    for (size_t i = 0; i < transposition->rank; starts[++i] = count)
        for (size_t wanted = transposition->sizes[i]; wanted > 1;) {
            const size_t taken = min_size(wanted, next->size);
            if (wanted % taken || next->size % taken)
                return false;
            wanted /= taken;
            next->size /= taken;
            pieces[count++] = (Axis){taken, next->size * next->stride};
            next += next->size == 1;
        }
    View result = {0};
    for (size_t i = 0; i < transposition->rank; i++)
        for (size_t k = starts[transposition->order[i]]; k < starts[transposition->order[i] + 1]; k++)
            append_axis(&result, pieces[k]);
    if (result.rank >= PERMUTE_MAX_AXES)
        return false;
    *view = result;
    return true;
}

// Adds the move that stores the values in the view's order, unless they already lie so.
static void store_view(Route *route, const View *view) {
    if (view->rank <= 1)
        return;
    Transposition *move = &route->moves[route->count++];
    move->rank = view->rank;
    for (size_t i = 0; i < view->rank; i++) {
        size_t place = 0;
        for (size_t k = 0; k < view->rank; k++)
            place += view->axes[k].stride > view->axes[i].stride;
        move->sizes[place] = view->axes[i].size;
        move->order[i] = place;
    }
}

// With neighbours that stay together as one axis, so that only the cuts that matter remain. If nothing moves, the rank
// becomes 0.
static bool simplify(Transposition *transposition, size_t size) {
    View view = stored_view(size);
    Route alone = {0};
    if (!transpose_view(&view, transposition))
        return false;
    store_view(&alone, &view);
    *transposition = alone.moves[0];
    return true;
}

bool route_find(Route *route, Shape in, const Transposition *transposition, Shape out) {
    Transposition stages[ROUTE_MAX_MOVES] = {
        {2, {shape_pixels(in), in.c}, {1, 0}}, *transposition, {2, {out.c, shape_pixels(out)}, {1, 0}}};
    *route = (Route){0};
    View view = stored_view(shape_size(in));
    for (Transposition *stage = stages; stage < stages + LENGTH(stages); stage++) {
        if (!simplify(stage, shape_size(in)))
            return false;
        if (!stage->rank || transpose_view(&view, stage))
            continue;
        store_view(route, &view);
        view = stored_view(shape_size(in));
        transpose_view(&view, stage);
    }
    store_view(route, &view);
    return true;
}

PermuteOp route_operation(const Transposition *move, size_t batch, bool undoes) {
    PermuteOp op = {.rank = move->rank + 1, .sizes = {batch}};
    for (size_t i = 0; i < move->rank; i++) {
        const size_t source = move->order[i];
        op.sizes[1 + i] = move->sizes[undoes ? source : i];
        op.order[1 + (undoes ? source : i)] = 1 + (undoes ? i : source);
    }
    return op;
}
