// Operators that make constants, or give the same values other axes.
#include "formats/onnx_fields.h"
#include "interop/onnx/fold.h"
#include "interop/onnx/movement.h"
#include "interop/onnx/operators.h"
#include "interop/onnx/resizing.h"
#include "interop/onnx/stack.h"

// An exporter stores equal parameters once, and names the others through Identity.
static void read_identity(Importer *importer, int variant) {
    (void)variant;
    Value value = node_input(importer, 0);
    Constant *renamed = constant_copy(importer, value.constant);
    if (renamed && importer->node->output_count) {
        renamed->name = importer->node->outputs[0];
        value.constant = renamed;
    }
    node_give(importer, 0, value);
}

static void read_constant(Importer *importer, int variant) {
    (void)variant;
    const OnnxNode *node = importer->node;
    const OnnxAttribute *value = node->attribute_count ? node->attributes : &(OnnxAttribute){.name = ""};
    const bool integer = strncmp(value->name, "value_int", strlen("value_int")) == 0;
    const bool list = strcmp(value->name, "value_ints") == 0 || strcmp(value->name, "value_floats") == 0;
    if (value->tensor)
        node_give_constant(importer,
                           constant_stored(importer, value->tensor, node->outputs[0], !importer->weights_in_nodes));
    else if (list || value->count == 1)
        node_give_constant(importer,
                           constant_of_numbers(importer, (Dims){list, {value->count}}, value->numbers, integer));
    else
        importer_refuse(importer, "holds no numbers");
}

static void read_shape(Importer *importer, int only_count) {
    const Dims dims = value_dims(importer, node_input(importer, 0));
    const int64_t rank = (int64_t)dims.rank, start = node_integer(importer, "start", 0),
                  end = node_integer(importer, "end", rank);
    double sizes[MAX_RANK] = {(double)dims_count(&dims)};
    size_t count = 0;
    for (int64_t axis = 0; !only_count && axis < rank; axis++)
        if (axis >= (start < 0 ? start + rank : start) && axis < (end < 0 ? end + rank : end))
            sizes[count++] = (double)dims.sizes[axis];
    node_give_constant(importer, constant_of_numbers(importer, (Dims){!only_count, {count}}, sizes, true));
}

static bool dims_of_integers(Importer *importer, Integers sizes, Dims *dims) {
    *dims = (Dims){.rank = sizes.count};
    if (sizes.count > MAX_RANK)
        return importer_refuse(importer, "makes a tensor with %zu axes; ctrain takes %d", sizes.count, MAX_RANK);
    for (size_t axis = 0; axis < sizes.count; axis++)
        if ((dims->sizes[axis] = (size_t)sizes.items[axis]) > ONNX_MAX_VALUES)
            return importer_refuse(importer, "makes an axis of size %lld", (long long)sizes.items[axis]);
    return !importer->failed;
}

static void read_constant_of_shape(Importer *importer, int variant) {
    (void)variant;
    const OnnxAttribute *attribute = onnx_attribute(importer->node, "value");
    const Constant *value = attribute && attribute->tensor ? constant_stored(importer, attribute->tensor, "", true)
                                                           : constant_new(importer, (Dims){0}, false);
    Dims dims;
    if (value && constant_count(value) != 1)
        importer_refuse(importer, "needs one value");
    if (dims_of_integers(importer, node_integers(importer, NULL, 0), &dims))
        node_give_constant(importer, constant_expand(importer, constant_reshape(importer, value, (Dims){0}), dims));
}

static void read_range(Importer *importer, int variant) {
    (void)variant;
    const Constant *first = node_constant(importer, 0);
    const double start = node_number(importer, NULL, 0, 0), step = node_number(importer, NULL, 2, 1);
    const double steps = (node_number(importer, NULL, 1, 0) - start) / step;
    const size_t whole = steps > 0 ? (size_t)(steps < ONNX_MAX_VALUES ? steps : ONNX_MAX_VALUES) : 0;
    const size_t count = whole + ((double)whole < steps);
    Constant *range = first ? constant_new(importer, (Dims){1, {count}}, first->storage->integer) : NULL;
    for (size_t i = 0; range && i < count; i++)
        constant_set(range, i, start + (double)i * step);
    node_give_constant(importer, range);
}

static void read_cast(Importer *importer, int like_other) {
    Value value = node_input(importer, 0);
    const Constant *other = like_other ? node_input(importer, 1).constant : NULL;
    const int64_t type = like_other ? DATA_FLOAT : node_integer(importer, "to", 0);
    const bool integer = other ? other->storage->integer : dtype_is_integer(onnx_dtype(type));
    if (onnx_dtype(type) == DTYPE_OTHER)
        importer_refuse(importer, "makes a type that ctrain lacks; export the model in float32, without quantisation");
    if (value.view && integer)
        importer_refuse(importer, "turns activations into integers, which have no gradient");
    if (type == DATA_BOOL)
        value.constant = fold_one(importer, "Not", fold_one(importer, "Not", value.constant));
    value.constant = fold_cast(importer, value.constant, integer);
    node_give(importer, 0, value);
}

static void give_reshaped(Importer *importer, Value value, Dims dims) {
    const Dims old = value_dims(importer, value);
    if (dims_count(&dims) != dims_count(&old))
        importer_refuse(importer,
                        "cannot make %s into %s; the model may need another size of input, which --shape gives",
                        dims_format(&old).text, dims_format(&dims).text);
    if (!importer->failed)
        node_give(importer, 0, value_reshape(importer, value, dims));
}

// The result of a Reshape that ends a nearest upsampling, as Keras spells it; or NULL.
static const View *repeated_pixels(Importer *importer, Value value, Dims dims) {
    if (!value.view || dims.sizes[0] != importer->batch)
        return NULL;
    dims.sizes[0] = 1;
    return view_join_copies(importer, value.view, dims);
}

static void read_reshape(Importer *importer, int variant) {
    (void)variant;
    const Value value = node_input(importer, 0);
    const Dims old = value_dims(importer, value);
    const Integers wanted = node_integers(importer, "shape", 1);
    const bool zero_copies = !node_integer(importer, "allowzero", 0);
    int64_t sizes[MAX_RANK];
    size_t free_axis = MAX_RANK;
    for (size_t axis = 0; axis < min_size(wanted.count, MAX_RANK); axis++) {
        const int64_t size = wanted.items[axis];
        free_axis = size == -1 ? axis : free_axis;
        sizes[axis] = size == -1 ? 1 : size == 0 && zero_copies && axis < old.rank ? (int64_t)old.sizes[axis] : size;
    }
    Dims dims;
    if (!dims_of_integers(importer, (Integers){sizes, wanted.count}, &dims))
        return;
    if (free_axis < MAX_RANK && dims_count(&dims))
        dims.sizes[free_axis] = dims_count(&old) / dims_count(&dims);
    importer->needs_batch_of_one = value.view && importer->batch_is_free && importer->batch > 1 && dims.sizes[0] == 1;
    const View *repeated = importer->gives_map ? repeated_pixels(importer, value, dims) : NULL;
    if (repeated)
        node_give_view(importer, repeated);
    else
        give_reshaped(importer, value, dims);
}

static void read_flatten(Importer *importer, int variant) {
    (void)variant;
    const Value value = node_input(importer, 0);
    const Dims old = value_dims(importer, value);
    const int64_t stated = node_integer(importer, "axis", 1);
    const size_t first = stated == (int64_t)old.rank ? old.rank : node_axis(importer, stated, old.rank);
    Dims dims = {2, {1, 1}};
    for (size_t axis = 0; axis < old.rank; axis++)
        dims.sizes[axis >= first] *= old.sizes[axis];
    give_reshaped(importer, value, dims);
}

static void read_squeeze(Importer *importer, int variant) {
    (void)variant;
    const Value value = node_input(importer, 0);
    const Dims old = value_dims(importer, value);
    const unsigned axes = node_axes(importer, node_integers(importer, "axes", 1), old.rank);
    Dims dims = {0};
    for (size_t axis = 0; axis < old.rank; axis++)
        if (axes ? !(axes >> axis & 1) : old.sizes[axis] != 1)
            dims.sizes[dims.rank++] = old.sizes[axis];
    give_reshaped(importer, value, dims);
}

static void read_unsqueeze(Importer *importer, int variant) {
    (void)variant;
    const Value value = node_input(importer, 0);
    const Dims old = value_dims(importer, value);
    const Integers stated = node_integers(importer, "axes", 1);
    Dims dims = {.rank = old.rank + stated.count};
    const unsigned axes = dims.rank <= MAX_RANK ? node_axes(importer, stated, dims.rank) : 0;
    if ((size_t)__builtin_popcount(axes) != stated.count) {
        importer_refuse(importer, "names an axis twice, or makes over %d", MAX_RANK);
        return;
    }
    if (value.view && axes == 1 && stack_start(importer, value))
        return;
    for (size_t axis = 0, next = 0; axis < dims.rank; axis++)
        dims.sizes[axis] = axes >> axis & 1 ? 1 : old.sizes[next++];
    give_reshaped(importer, value, dims);
}

static Value transpose(Importer *importer, Value value, const size_t *order) {
    if (!value.view)
        return (Value){.constant = constant_transpose(importer, value.constant, order)};
    return (Value){.view =
                       node_spares_batch(importer, order[0] != 0) ? view_transpose(importer, value.view, order) : NULL};
}

static void read_transpose(Importer *importer, int variant) {
    (void)variant;
    const Value value = node_input(importer, 0);
    const size_t rank = value_dims(importer, value).rank;
    const Integers stated = node_integers(importer, "perm", NO_INPUT);
    if (stated.count && (stated.count != rank || node_axes(importer, stated, rank) != axes_from(0, rank)))
        importer_refuse(importer, "does not name each of its input's %zu axes once", rank);
    size_t order[MAX_RANK] = {0};
    for (size_t axis = 0; !importer->failed && axis < rank; axis++)
        order[axis] = stated.count ? node_axis(importer, stated.items[axis], rank) : rank - 1 - axis;
    if (!importer->failed)
        node_give(importer, 0, transpose(importer, value, order));
}

// SpaceToDepth, and its reverse in either of its two orders.
static void read_blocks(Importer *importer, int to_depth) {
    const Value value = node_input(importer, 0);
    const Dims in = value_dims(importer, value);
    const size_t side = (size_t)node_integer(importer, "blocksize", 0), n = in.sizes[0], c = in.sizes[1],
                 h = in.sizes[2], w = in.sizes[3];
    if (in.rank != 4 || side < 1 || side > UINT16_MAX || (to_depth ? h % side || w % side : c % (side * side))) {
        importer_refuse(importer, "its blocks do not divide its input of %s", dims_format(&in).text);
        return;
    }
    const size_t depth = c / (side * side);
    const struct {
        Dims split;
        size_t order[6];
    } ways[] = {{{6, {n, side, side, depth, h, w}}, {0, 3, 4, 1, 5, 2}},
                {{6, {n, depth, side, side, h, w}}, {0, 1, 4, 2, 5, 3}},
                {{6, {n, c, h / side, side, w / side, side}}, {0, 3, 5, 1, 2, 4}}};
    const size_t way = to_depth ? 2 : strcmp(node_text(importer, "mode"), "CRD") == 0;
    const Value split = value_reshape(importer, value, ways[way].split);
    if (importer->gives_map && !to_depth && value.view && n == importer->batch) {
        const Value by_channel = way == 0 ? transpose(importer, split, (size_t[]){0, 3, 1, 2, 4, 5}) : split;
        node_give_view(importer, view_shuffle_pixels(importer, value_reshape(importer, by_channel, in).view, side));
        return;
    }
    give_reshaped(importer, transpose(importer, split, ways[way].order),
                  to_depth ? (Dims){4, {n, c * side * side, h / side, w / side}}
                           : (Dims){4, {n, depth, h * side, w * side}});
}

// Also a Tile, if it repeats only axes of size 1.
static void read_expand(Importer *importer, int tiles) {
    Value value = node_input(importer, 0);
    const Dims old = value_dims(importer, value);
    Dims wanted, dims;
    if (!dims_of_integers(importer, node_integers(importer, NULL, 1), &wanted))
        return;
    for (size_t axis = 0; tiles && axis < old.rank; axis++)
        if (wanted.rank != old.rank || (wanted.sizes[axis] != 1 && old.sizes[axis] != 1))
            importer_refuse(importer, "ctrain repeats only axes of size 1");
    if (importer->failed || !broadcast_dims(importer, old, wanted, &dims))
        return;
    value = value_of_rank(importer, value, dims.rank);
    if (!value.view) {
        node_give_constant(importer, constant_expand(importer, value.constant, dims));
        return;
    }
    if (dims_count(&dims) == 0)
        importer_refuse(importer, "gives no values");
    dims.sizes[0] /= importer->batch;
    if (!importer->failed)
        node_give_view(importer, view_expand(importer, value.view, dims));
}

const Operator shape_operators[] = {
    {"Identity", .read = read_identity},
    {"Constant", .read = read_constant},
    {"Shape", .read = read_shape},
    {"Size", .read = read_shape, .variant = true},
    {"ConstantOfShape", .read = read_constant_of_shape, .constants_only = true},
    {"Range", .read = read_range, .constants_only = true},
    {"Cast", .read = read_cast},
    {"CastLike", .read = read_cast, .variant = true},
    {"Reshape", .read = read_reshape},
    {"Flatten", .read = read_flatten},
    {"Squeeze", .read = read_squeeze},
    {"Unsqueeze", .read = read_unsqueeze},
    {"Transpose", .read = read_transpose},
    {"DepthToSpace", .read = read_blocks},
    {"SpaceToDepth", .read = read_blocks, .variant = true},
    {"Expand", .read = read_expand},
    {"Tile", .read = read_expand, .variant = true},
    {0},
};
