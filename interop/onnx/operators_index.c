// Operators that take parts of tensors, join them or pad them.
#include "interop/onnx/fold.h"
#include "interop/onnx/movement.h"
#include "interop/onnx/operators.h"
#include "interop/onnx/stack.h"
#include "net/builder.h"

#include <math.h>

enum { MAX_PICKS = 256 }; // separate ranges that one node may take from what depends on the data

// Each range of neighbouring indices is a slice.
static const View *pick(Importer *importer, const View *view, size_t axis, const size_t *indices, size_t count) {
    const View *parts[MAX_PICKS];
    size_t part_count = 0;
    for (size_t start = 0, end = 1; start < count; start = end++) {
        while (end < count && indices[end] == indices[end - 1] + 1)
            end++;
        if (part_count == MAX_PICKS)
            return importer_refuse(importer, "takes over %d separate ranges of an activation", MAX_PICKS);
        parts[part_count++] = view_slice(importer, view, axis, indices[start], end - start, 1);
    }
    return part_count ? view_concat(importer, parts, part_count, axis) : importer_refuse(importer, "gives no values");
}

static Value slice(Importer *importer, Value value, size_t axis, size_t first, size_t count, int64_t step) {
    if (!value.view)
        return (Value){.constant = constant_slice(importer, value.constant, axis, first, count, step)};
    if (step > 0 && count == value_dims(importer, value).sizes[axis])
        return value;
    if (!node_spares_batch(importer, 1U << axis))
        return (Value){0};
    if (count == 0) { // a Concat may take it
        Dims dims = value_dims(importer, value);
        dims.sizes[axis] = 0;
        return (Value){.constant = constant_new(importer, dims, false)};
    }
    if (step > 0)
        return (Value){.view = view_slice(importer, value.view, axis, first, count, (size_t)step)};
    size_t indices[MAX_PICKS + 1];
    count = min_size(count, LENGTH(indices));
    for (size_t i = 0; i < count; i++)
        indices[i] = first + i * (size_t)step;
    return (Value){.view = pick(importer, value.view, axis, indices, count)};
}

static int64_t clamp_index(int64_t index, int64_t size, int64_t low, int64_t high) {
    index += index < 0 ? size : 0;
    return index > high ? high : index < low ? low : index;
}

static void read_slice(Importer *importer, int variant) {
    (void)variant;
    Value value = node_input(importer, 0);
    const Integers starts = node_integers(importer, "starts", 1), ends = node_integers(importer, "ends", 2);
    const Integers axes = node_integers(importer, "axes", 3), steps = node_integers(importer, NULL, 4);
    if (starts.count > MAX_RANK || ends.count != starts.count || (axes.count && axes.count != starts.count) ||
        (steps.count && steps.count != starts.count))
        importer_refuse(importer, "its starts, ends, axes and steps differ in number");
    for (size_t i = 0; !importer->failed && i < starts.count; i++) {
        const Dims dims = value_dims(importer, value);
        const size_t axis = node_axis(importer, axes.count ? axes.items[i] : (int64_t)i, dims.rank);
        const int64_t size = (int64_t)dims.sizes[axis], step = steps.count ? steps.items[i] : 1, back = step < 0;
        const int64_t start = clamp_index(starts.items[i], size, 0, size - back),
                      end = clamp_index(ends.items[i], size, -back, size - back);
        const int64_t length = back ? start - end : end - start;
        if (step == 0)
            importer_refuse(importer, "has a step of 0");
        else if (!importer->failed)
            value = slice(importer, value, axis, (size_t)start,
                          length > 0 ? divide_up((size_t)length, (size_t)llabs(step)) : 0, step);
    }
    node_give(importer, 0, value);
}

static void read_split(Importer *importer, int variant) {
    (void)variant;
    const Value value = node_input(importer, 0);
    const Dims dims = value_dims(importer, value);
    const size_t axis = node_axis(importer, node_integer(importer, "axis", 0), dims.rank),
                 count = importer->node->output_count;
    const Integers sizes = node_integers(importer, "split", 1);
    size_t first = 0;
    for (size_t i = 0; !importer->failed && i < count; i++) {
        const size_t left = dims.sizes[axis] - first;
        const size_t size =
            i < sizes.count ? (size_t)sizes.items[i] : min_size(divide_up(dims.sizes[axis], count), left);
        if (size > left || (i + 1 == count && size != left))
            importer_refuse(importer, "its parts do not add up to its input of %s", dims_format(&dims).text);
        else
            node_give(importer, i, slice(importer, value, axis, first, size, 1));
        first += size;
    }
}

// One number is the size of each part, and a list has a size for each.
static void read_split_to_sequence(Importer *importer, int variant) {
    (void)variant;
    const Value value = node_input(importer, 0);
    const Dims dims = value_dims(importer, value);
    const size_t axis = node_axis(importer, node_integer(importer, "axis", 0), dims.rank), size = dims.sizes[axis];
    const Constant *stated = node_optional_constant(importer, 1);
    const Integers sizes = node_integers(importer, NULL, 1);
    const bool listed = stated && stated->dims.rank > 0;
    const size_t each = sizes.count && sizes.items[0] > 0 ? (size_t)sizes.items[0] : 1;
    const size_t count = listed ? sizes.count : divide_up(size, each);
    Value *parts = importer_allocate(importer, count, sizeof *parts);
    if (!stated && !node_integer(importer, "keepdims", 1))
        importer_refuse(importer, "ctrain does not take it with keepdims = 0");
    for (size_t i = 0, first = 0, length; !importer->failed && i < count; i++, first += length) {
        length = listed ? (size_t)sizes.items[i] : min_size(each, size - first);
        if (length > size - first)
            importer_refuse(importer, "its parts do not add up to its input of %s", dims_format(&dims).text);
        else
            parts[i] = slice(importer, value, axis, first, length, 1);
    }
    Slot *slot = slot_of(importer, importer->node->outputs[0]);
    if (slot) {
        slot->sequence = parts;
        slot->length = count;
    }
}

static void read_sequence_at(Importer *importer, int variant) {
    (void)variant;
    const Integers places = node_integers(importer, NULL, 1);
    const Slot *slot = places.count == 1 ? slot_of(importer, importer->node->inputs[0]) : NULL;
    const size_t place = slot ? (size_t)places.items[0] + (places.items[0] < 0 ? slot->length : 0) : 0;
    if (slot && place < slot->length)
        node_give(importer, 0, slot->sequence[place]);
    else
        importer_refuse(importer, "takes an item that its sequence lacks");
}

static void read_gather(Importer *importer, int variant) {
    (void)variant;
    Value value = node_input(importer, 0);
    const Dims old = value_dims(importer, value);
    const size_t axis = node_axis(importer, node_integer(importer, "axis", 0), old.rank);
    const Constant *shape = node_constant(importer, 1);
    const Integers stated = node_integers(importer, NULL, 1);
    size_t *indices = shape ? importer_allocate(importer, stated.count, sizeof *indices) : NULL;
    if (!indices ||
        (old.rank - 1 + shape->dims.rank > MAX_RANK && !importer_refuse(importer, "makes over %d axes", MAX_RANK)))
        return;
    bool takes_all = stated.count == old.sizes[axis];
    for (size_t i = 0; i < stated.count; i++) {
        indices[i] = (size_t)stated.items[i] + (stated.items[i] < 0 ? old.sizes[axis] : 0);
        takes_all &= indices[i] == i;
        if (indices[i] >= old.sizes[axis]) {
            importer_refuse(importer, "takes index %lld of %zu", (long long)stated.items[i], old.sizes[axis]);
            return;
        }
    }
    if (!takes_all && value.constant)
        value.constant = fold_gather(importer, value.constant, axis, indices, stated.count);
    else if (!takes_all)
        value.view =
            node_spares_batch(importer, 1U << axis) ? pick(importer, value.view, axis, indices, stated.count) : NULL;
    Dims dims = {0};
    for (size_t i = 0; i < old.rank; i++)
        for (size_t k = 0; k < (i == axis ? shape->dims.rank : 1); k++)
            dims.sizes[dims.rank++] = i == axis ? shape->dims.sizes[k] : old.sizes[i];
    node_give(importer, 0, value_reshape(importer, value, dims));
}

static void read_concat(Importer *importer, int variant) {
    (void)variant;
    if (node_integer(importer, "axis", 1) == 0 && stack_join(importer))
        return;
    const size_t count = importer->node->input_count;
    Dims dims = value_dims(importer, node_input(importer, 0));
    const size_t axis = node_axis(importer, node_integer(importer, "axis", 1), dims.rank);
    const Constant **constants = importer_allocate(importer, count, sizeof(Constant *));
    const View **views = importer_allocate(importer, count, sizeof(View *));
    size_t constant_count = 0, view_count = 0, total = 0, constant_total = 0;
    for (size_t i = 0; !importer->failed && i < count; i++) {
        const Value part = node_input(importer, i);
        const Dims own = value_dims(importer, part);
        total += dims.sizes[axis] = own.sizes[axis];
        if (!dims_equal(&dims, &own) || total > ONNX_MAX_VALUES)
            importer_refuse(importer, "cannot join %s to its other inputs", dims_format(&own).text);
        else if (part.view)
            views[view_count++] = part.view;
        else {
            constants[constant_count++] = part.constant;
            constant_total += own.sizes[axis];
        }
    }
    dims.sizes[axis] = total;
    if (view_count && constant_total)
        importer_refuse(importer, "joins a constant to an activation, which ctrain cannot do");
    if (importer->failed)
        return;
    if (!view_count)
        node_give_constant(importer, fold_concat(importer, constants, constant_count, axis, dims));
    else if (node_spares_batch(importer, 1U << axis))
        node_give_view(importer, view_concat(importer, views, view_count, axis));
}

// A negative amount crops.
static const View *pad_axis(Importer *importer, const View *view, size_t axis, int64_t before, int64_t after,
                            const char *mode, double value) {
    if (!view || (!before && !after) || !node_spares_batch(importer, 1U << axis))
        return view;
    const int64_t first = before < 0 ? -before : 0,
                  kept = (int64_t)view->dims.sizes[axis] - first + (after < 0 ? after : 0);
    const int64_t most = mode == PAD_MODE_REFLECT && kept <= MAX_SIDE ? kept - 1 : MAX_SIDE;
    if (kept < 1 || before > most || after > most)
        return importer_refuse(importer, "cannot pad an axis of size %zu by %lld and %lld", view->dims.sizes[axis],
                               (long long)before, (long long)after);
    return view_pad(importer, view_slice(importer, view, axis, (size_t)first, (size_t)kept, 1), axis,
                    before > 0 ? (size_t)before : 0, after > 0 ? (size_t)after : 0, mode, value);
}

static void read_pad(Importer *importer, int variant) {
    (void)variant;
    const View *view = node_view(importer, 0);
    const Integers pads = node_integers(importer, "pads", 1), axes = node_integers(importer, NULL, 3);
    const char *stated = node_text(importer, "mode");
    const char *mode = strcmp(stated, PAD_MODE_REFLECT) == 0 ? PAD_MODE_REFLECT
                       : strcmp(stated, PAD_MODE_EDGE) == 0  ? PAD_MODE_EDGE
                                                             : NULL;
    const double value = mode ? 0 : fmax(fmin(node_number(importer, "value", 2, 0), MAX_REAL / 2), -MAX_REAL / 2);
    const size_t rank = view ? view->dims.rank : 0, count = axes.count ? axes.count : rank;
    if (!mode && *stated && strcmp(stated, "constant") != 0)
        importer_refuse(importer, "ctrain lacks the mode `%.40s`; use constant, reflect or edge", stated);
    if (count > rank || pads.count != 2 * count)
        importer_refuse(importer, "has %zu amounts for %zu axes", pads.count, count);
    for (size_t i = 0; !importer->failed && i < count; i++)
        view = pad_axis(importer, view, axes.count ? node_axis(importer, axes.items[i], rank) : i, pads.items[i],
                        pads.items[count + i], mode, value);
    node_give_view(importer, view);
}

const Operator index_operators[] = {
    {"Slice", .read = read_slice},
    {"Split", .read = read_split},
    {"SplitToSequence", .read = read_split_to_sequence},
    {"SequenceAt", .read = read_sequence_at},
    {"Gather", .read = read_gather},
    {"Concat", .read = read_concat},
    {"Pad", .read = read_pad},
    {0},
};
