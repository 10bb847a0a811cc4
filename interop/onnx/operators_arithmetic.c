// Element-wise operators, reductions and products of matrices.
#include "interop/onnx/arithmetic.h"
#include "interop/onnx/movement.h"
#include "interop/onnx/operators.h"
#include "interop/onnx/parameters.h"
#include "interop/onnx/patterns.h"
#include "interop/onnx/stack.h"

#include <math.h>

static const View *power(Importer *importer, const View *view, PowerTerms terms) {
    return view ? view_over(importer, view, make_power(importer, view->layer, terms)) : NULL;
}

static const View *times(Importer *importer, const View *view, double factor) {
    return power(importer, view, (PowerTerms){factor, 0, 1});
}

static Draft *absolute(Importer *importer, Draft *x) {
    return make_combination(importer, DRAFT_MAX, x, make_affine(importer, x, -1, 0), 1);
}

static double softplus(double x) {
    return fmax(x, 0) + log1p(exp(-fabs(x)));
}

// One with a slope or an alpha below 0 is the ReLU, less the same function with that number's opposite.
static Draft *sloped(Importer *importer, Draft *x, ActivationKind kind, double number) {
    Draft *relu = number > 0 ? x : make_activation(importer, x, (Activation){ACTIVATION_RELU, 0});
    Draft *own = number == 0 ? relu : make_activation(importer, x, (Activation){kind, (float)fabs(number)});
    return number < 0 ? make_combination(importer, DRAFT_ADD, make_affine(importer, relu, 2, 0), own, -1) : own;
}

static double alpha_or(Importer *importer, double otherwise) {
    return node_number(importer, "alpha", NO_INPUT, otherwise);
}

// A bound near the largest float stands for none.
static double clip_bound(Importer *importer, const char *attribute, size_t input, double none) {
    const double bound = node_number(importer, attribute, input, none);
    return fabs(bound) < 1e30 ? bound : none;
}

enum { ABS = ACTIVATION_COUNT, NEG, SQRT, RECIPROCAL, CLIP, SELU, CELU, ERF, SOFTPLUS };

static Draft *apply_function(Importer *importer, Draft *x, int function) {
    switch (function) {
    case ABS:
        return absolute(importer, x);
    case NEG:
        return make_affine(importer, x, -1, 0);
    case SQRT:
    case RECIPROCAL:
        return make_power(importer, x, (PowerTerms){1, 0, function == SQRT ? 0.5 : -1});
    case CLIP:
        return make_clip(importer, x, clip_bound(importer, "min", 1, -INFINITY),
                         clip_bound(importer, "max", 2, INFINITY));
    case ERF:
    case SOFTPLUS:
        return make_function(importer, x, function == ERF ? erf : softplus);
    case SELU:
        return make_affine(importer, sloped(importer, x, ACTIVATION_ELU, alpha_or(importer, 1.67326319)),
                           node_number(importer, "gamma", NO_INPUT, 1.05070102), 0);
    case CELU:
        return make_affine(importer,
                           sloped(importer, make_affine(importer, x, 1 / alpha_or(importer, 1), 0), ACTIVATION_ELU, 1),
                           alpha_or(importer, 1), 0);
    case ACTIVATION_LEAKY_RELU:
    case ACTIVATION_ELU:
        return sloped(importer, x, function, alpha_or(importer, function == ACTIVATION_ELU ? 1 : 0.01));
    case ACTIVATION_HARD_SIGMOID: // of alpha · x + beta, where ctrain's has x / 6 + 1/2
        x = make_affine(importer, x, 6 * alpha_or(importer, 0.2), 6 * node_number(importer, "beta", NO_INPUT, 0.5) - 3);
        break;
    case ACTIVATION_GELU:
        function = strcmp(node_text(importer, "approximate"), "tanh") == 0 ? ACTIVATION_GELU_TANH : function;
    }
    return make_activation(importer, x, (Activation){function, 0});
}

static void read_function(Importer *importer, int function) {
    const View *view = node_view(importer, 0);
    if (view)
        node_give_view(importer, view_over(importer, view, apply_function(importer, view->layer, function)));
}

static void read_pow(Importer *importer, int variant) {
    (void)variant;
    const View *view = node_view(importer, 0);
    if (node_constant(importer, 1))
        node_give_view(importer, power(importer, view, (PowerTerms){1, 0, node_number(importer, NULL, 1, 1)}));
}

// Drops the copies along each axis. A parameter's equal values are copies only if the graph made them, or in a batch.
static const Constant *without_copies(Importer *importer, const Constant *constant) {
    for (size_t axis = 0; constant && axis < constant->dims.rank; axis++)
        if (constant->strides[axis] == 0)
            constant = constant_slice(importer, constant, axis, 0, 1, 1);
    for (size_t axis = 0; constant && axis < constant->dims.rank; axis++)
        if (constant->dims.sizes[axis] > 1 && (constant->literal || (axis == 0 && importer->batch > 1)) &&
            constant_repeats(importer, constant, axis))
            constant = constant_slice(importer, constant, axis, 0, 1, 1);
    return constant;
}

// Gives both one rank, and makes the constant that of one sample. The view grows where only the constant has an axis.
static bool align(Importer *importer, const View **view, const Constant **constant) {
    Dims dims;
    if (!*view || !*constant ||
        !broadcast_dims(importer, value_dims(importer, (Value){.view = *view}), (*constant)->dims, &dims))
        return false;
    *view = value_of_rank(importer, (Value){.view = *view}, dims.rank).view;
    *constant = value_of_rank(importer, (Value){.constant = *constant}, dims.rank).constant;
    if (importer->failed || (dims_count(&dims) == 0 && !importer_refuse(importer, "gives no values")))
        return false;
    dims.sizes[0] /= importer->batch;
    *constant = without_copies(importer, *constant);
    *view = *constant && node_spares_batch(importer, (*constant)->dims.sizes[0] > 1)
                ? view_expand(importer, *view, dims)
                : NULL;
    return *view;
}

static const View *with_constant(Importer *importer, DraftKind kind, const View *view, const Constant *constant) {
    if (!align(importer, &view, &constant))
        return NULL;
    const bool learnt = kind != DRAFT_MAX && parameter_is_learnt(importer, constant, view->layer);
    if (learnt || constant_count(constant) > 1)
        return kind == DRAFT_MAX ? importer_refuse(importer, "ctrain compares an activation only with one number")
                                 : view_weigh(importer, view, DRAFT_SCALE,
                                              kind == DRAFT_MUL ? DRAFT_WEIGHT : DRAFT_BIAS, constant, learnt);
    if (!constant_load(importer, constant))
        return NULL;
    const double number = constant_at(constant, 0);
    return view_over(importer, view,
                     kind == DRAFT_MAX   ? make_clip(importer, view->layer, number, INFINITY)
                     : kind == DRAFT_MUL ? make_affine(importer, view->layer, number, 0)
                                         : make_affine(importer, view->layer, 1, number));
}

static Value negated(Importer *importer, Value value) {
    return (Value){fold_one(importer, "Neg", value.constant), times(importer, value.view, -1)};
}

// Of two values, at least one of which is a view.
static const View *combine(Importer *importer, DraftKind kind, Value a, Value b, double b_factor) {
    if (a.constant && b.constant)
        return importer_refuse(importer, "starts with two constants, which ctrain does not take here");
    if (a.constant)
        return with_constant(importer, kind, times(importer, b.view, b_factor), a.constant);
    if (b.constant)
        return with_constant(importer, kind, a.view, b_factor < 0 ? negated(importer, b).constant : b.constant);
    if (!a.view || !b.view)
        return NULL;
    const size_t rank = max_size(a.view->dims.rank, b.view->dims.rank);
    a = value_of_rank(importer, a, rank);
    return view_combine(importer, kind, a.view, value_of_rank(importer, b, rank).view, b_factor);
}

enum { SUM, DIFFERENCE, PRODUCT, QUOTIENT, MAXIMUM, MINIMUM, MEAN };

static void read_combination(Importer *importer, int variant) {
    const bool takes_one = variant >= MAXIMUM || node_is(importer, "Sum");
    const size_t count = max_size(importer->node->input_count, takes_one ? 1 : 2);
    const DraftKind kind = variant == PRODUCT || variant == QUOTIENT  ? DRAFT_MUL
                           : variant == MAXIMUM || variant == MINIMUM ? DRAFT_MAX
                                                                      : DRAFT_ADD;
    Value total = node_input(importer, 0);
    total = variant == MINIMUM ? negated(importer, total) : total;
    for (size_t i = 1; i < count && !importer->failed; i++) {
        Value next = node_operand(importer, i, value_dims(importer, total).rank);
        if (variant == QUOTIENT)
            next = (Value){fold_one(importer, "Reciprocal", fold_cast(importer, next.constant, false)),
                           power(importer, next.view, (PowerTerms){1, 0, -1})};
        next = variant == MINIMUM ? negated(importer, next) : next;
        total = (Value){.view = combine(importer, kind, total, next, variant == DIFFERENCE ? -1 : 1)};
    }
    total.view = times(importer, total.view, variant == MINIMUM ? -1 : variant == MEAN ? 1 / (double)count : 1);
    node_give(importer, 0, total);
}

static void read_prelu(Importer *importer, int variant) {
    (void)variant;
    const View *view = node_view(importer, 0);
    const Constant *slope = node_constant(importer, 1);
    // Early exporters gave a slope for each channel without the axes that would make it broadcast.
    if (view && slope && slope->dims.rank == 1 && view->dims.rank > 2 && slope->dims.sizes[0] == view->dims.sizes[1] &&
        (importer->model->operator_set < 7 || slope->dims.sizes[0] != view->dims.sizes[view->dims.rank - 1]))
        slope =
            constant_reshape(importer, slope, (Dims){view->dims.rank - 1, {slope->dims.sizes[0], 1, 1, 1, 1, 1, 1}});
    if (align(importer, &view, &slope))
        node_give_view(importer, view_weigh(importer, view, DRAFT_PRELU, DRAFT_WEIGHT, slope, !slope->literal));
}

enum { REDUCE_MIN = REDUCE_PRODUCT + 1, REDUCE_L1, REDUCE_L2, REDUCE_SQUARES };

static const View *reduce(Importer *importer, const View *view, unsigned axes, int variant) {
    if (variant == REDUCE_MIN)
        return times(importer, view_reduce(importer, times(importer, view, -1), axes, REDUCE_MAX), -1);
    if (variant < REDUCE_MIN)
        return view_reduce(importer, view, axes, variant);
    view = variant == REDUCE_L1 ? view_over(importer, view, absolute(importer, view->layer))
                                : power(importer, view, (PowerTerms){1, 0, 2});
    return power(importer, view_reduce(importer, view, axes, REDUCE_SUM),
                 (PowerTerms){1, 0, variant == REDUCE_L2 ? 0.5 : 1});
}

// Returns whether the node takes a stack's first axis away.
static bool reduce_stack(Importer *importer, int variant) {
    const Stack stack = stack_of(importer, 0);
    const Integers axes = node_integers(importer, "axes", 1);
    if (!stack.count || variant > REDUCE_MAX || axes.count != 1 || axes.items[0] != 0 ||
        node_integer(importer, "keepdims", 1))
        return false;
    const View *total = stack.parts[0].view;
    for (size_t i = 1; i < stack.count; i++)
        total = view_combine(importer, variant == REDUCE_MAX ? DRAFT_MAX : DRAFT_ADD, total, stack.parts[i].view, 1);
    node_give_view(importer, times(importer, total, variant == REDUCE_MEAN ? 1 / (double)stack.count : 1));
    return true;
}

static void read_reduction(Importer *importer, int variant) {
    if (reduce_stack(importer, variant))
        return;
    Value value = variant > REDUCE_PRODUCT ? (Value){.view = node_view(importer, 0)} : node_input(importer, 0);
    const Dims old = value_dims(importer, value);
    unsigned axes = node_axes(importer, node_integers(importer, "axes", 1), old.rank);
    axes = axes || node_integer(importer, "noop_with_empty_axes", 0) ? axes : axes_from(0, old.rank);
    if (value.view && (axes & 1))
        importer_refuse(importer, "reduces over the samples of a batch, which ctrain keeps apart");
    if (importer->failed)
        return;
    value = value.view ? (Value){.view = reduce(importer, value.view, axes, variant)}
                       : (Value){.constant = fold_reduce(importer, value.constant, axes, variant)};
    Dims dims = {0};
    for (size_t axis = 0; axis < old.rank; axis++)
        if (!(axes >> axis & 1))
            dims.sizes[dims.rank++] = old.sizes[axis];
    node_give(importer, 0, node_integer(importer, "keepdims", 1) ? value : value_reshape(importer, value, dims));
}

// A dense layer reads its input in C,H,W order, so its weights take over any other order that the view has.
static const Constant *in_layer_order(Importer *importer, const Constant *weights, const View *view) {
    if (view->run_count >= MAX_RANK)
        return importer_refuse(importer, "its input is split into too many axes");
    Dims split = {view->run_count + 1, {weights->dims.sizes[0]}};
    size_t order[MAX_RANK] = {0};
    for (size_t i = 0; i < view->run_count; i++) {
        size_t place = 1;
        for (size_t k = 0; k < view->run_count; k++)
            place += view->runs[k].stride > view->runs[i].stride;
        split.sizes[i + 1] = view->runs[i].size;
        order[place] = i + 1;
    }
    return view->run_count <= 1
               ? weights
               : constant_reshape(importer,
                                  constant_transpose(importer, constant_reshape(importer, weights, split), order),
                                  weights->dims);
}

// The last axis of the view times `weights`, which are [outputs, inputs].
static const View *apply_weights(Importer *importer, const View *view, const Constant *weights) {
    if (!view || !weights)
        return NULL;
    const size_t last = view->dims.rank - 1, inputs = view->dims.sizes[last];
    if (weights->dims.sizes[1] != inputs)
        return importer_refuse(importer,
                               "has weights for %zu inputs, but gets %zu; the model may need another size of "
                               "input, which --shape gives",
                               weights->dims.sizes[1], inputs);
    if (!node_spares_batch(importer, 1U << last))
        return NULL;
    Dims dims = view->dims;
    dims.sizes[last] = weights->dims.sizes[0];
    const Placement placement = placement_channels(view, 1U << last);
    const Shape shape = placement_shape(&placement, dims);
    const bool dense = inputs == dims_count(&view->dims);
    Draft *layer = dense ? draft_new(importer, DRAFT_DENSE, view->layer, shape)
                         : draft_new(importer, DRAFT_CONV, view_place(importer, view, &placement), shape);
    if (!(layer = draft_key(importer, layer, dense ? "units = %zu" : "filters = %zu\nkernel = 1", shape.c)))
        return NULL;
    layer->fixed = weights->literal;
    layer->sized = dense && shape_pixels(view->layer->shape) > 1;
    layer->tensors[DRAFT_WEIGHT] = dense ? in_layer_order(importer, weights, view)
                                         : constant_reshape(importer, weights, (Dims){4, {shape.c, inputs, 1, 1}});
    return layer->tensors[DRAFT_WEIGHT] ? view_of(importer, layer, dims, &placement) : NULL;
}

static const Constant *matrix_input(Importer *importer, bool transposes) {
    const Constant *matrix = node_constant(importer, 1);
    if (matrix && matrix->dims.rank != 2)
        return importer_refuse(importer, "its weights of %s are no matrix", dims_format(&matrix->dims).text);
    return transposes ? constant_transpose(importer, matrix, (size_t[]){1, 0}) : matrix;
}

static void read_gemm(Importer *importer, int variant) {
    (void)variant;
    const View *input = node_view(importer, 0);
    if (node_integer(importer, "transA", 0))
        importer_refuse(importer, "transposes its input, and so mixes the samples of a batch");
    const View *product = apply_weights(importer, input, matrix_input(importer, !node_integer(importer, "transB", 0)));
    const View *view = times(importer, product, alpha_or(importer, 1));
    const double beta = node_number(importer, "beta", NO_INPUT, 1);
    Value bias = node_optional(importer, 2);
    if (bias.constant && beta != 1)
        bias.constant = fold_elements(
            importer, fold_find("Mul"),
            (const Constant *[FOLD_MAX_INPUTS]){bias.constant, constant_of_numbers(importer, (Dims){0}, &beta, false)});
    if (bias.view)
        view = combine(importer, DRAFT_ADD, (Value){.view = view}, bias, beta);
    else if (bias.constant && !(bias.constant->literal && constant_is_all(importer, bias.constant, 0)) &&
             align(importer, &view, &bias.constant))
        view = view_weigh(importer, view, DRAFT_SCALE, DRAFT_BIAS, bias.constant, !bias.constant->literal);
    node_give_view(importer, view);
}

// A matrix times a vector, as in attention pooling, is a product that broadcasts and a sum.
static const View *multiply_views(Importer *importer, const View *a, const View *b) {
    const size_t rank = a->dims.rank;
    if (rank < 3 || b->dims.rank != rank || a->dims.sizes[rank - 1] != b->dims.sizes[rank - 2] ||
        (a->dims.sizes[rank - 2] > 1 && b->dims.sizes[rank - 1] > 1))
        return importer_refuse(importer, "multiplies two matrices that both depend on the data, as attention does; "
                                         "ctrain trains only convolutional nets");
    size_t order[MAX_RANK];
    for (size_t axis = 0; axis < rank; axis++)
        order[axis] = axis + 2 < rank ? axis : 2 * rank - 3 - axis;
    const bool by_column = b->dims.sizes[rank - 1] == 1;
    const View *vector = view_transpose(importer, by_column ? b : a, order);
    return view_reduce(importer, view_combine(importer, DRAFT_MUL, by_column ? a : b, vector, 1),
                       1U << (rank - 2 + by_column), REDUCE_SUM);
}

static void read_matmul(Importer *importer, int variant) {
    (void)variant;
    const View *a = node_view(importer, 0), *b = node_input(importer, 1).view;
    node_give_view(importer,
                   a && b ? multiply_views(importer, a, b) : apply_weights(importer, a, matrix_input(importer, true)));
}

const Operator arithmetic_operators[] = {
#define ROW(name, function, kind) \
    { name, .read = (function), .variant = (kind) }
    ROW("Relu", read_function, ACTIVATION_RELU),
    ROW("LeakyRelu", read_function, ACTIVATION_LEAKY_RELU),
    ROW("Tanh", read_function, ACTIVATION_TANH),
    ROW("Sigmoid", read_function, ACTIVATION_SIGMOID),
    ROW("Gelu", read_function, ACTIVATION_GELU),
    ROW("HardSigmoid", read_function, ACTIVATION_HARD_SIGMOID),
    ROW("HardSwish", read_function, ACTIVATION_HARD_SWISH),
    ROW("Mish", read_function, ACTIVATION_MISH),
    ROW("Elu", read_function, ACTIVATION_ELU),
    ROW("Selu", read_function, SELU),
    ROW("Celu", read_function, CELU),
    ROW("Clip", read_function, CLIP),
    ROW("Abs", read_function, ABS),
    ROW("Neg", read_function, NEG),
    ROW("Sqrt", read_function, SQRT),
    ROW("Reciprocal", read_function, RECIPROCAL),
    ROW("Erf", read_function, ERF),
    ROW("Softplus", read_function, SOFTPLUS),
    ROW("Pow", read_pow, 0),
    ROW("PRelu", read_prelu, 0),
    ROW("Add", read_combination, SUM),
    ROW("Sum", read_combination, SUM),
    ROW("Sub", read_combination, DIFFERENCE),
    ROW("Mul", read_combination, PRODUCT),
    ROW("Div", read_combination, QUOTIENT),
    ROW("Max", read_combination, MAXIMUM),
    ROW("Min", read_combination, MINIMUM),
    ROW("Mean", read_combination, MEAN),
    ROW("ReduceMean", read_reduction, REDUCE_MEAN),
    ROW("ReduceSum", read_reduction, REDUCE_SUM),
    ROW("ReduceMax", read_reduction, REDUCE_MAX),
    ROW("ReduceMin", read_reduction, REDUCE_MIN),
    ROW("ReduceL1", read_reduction, REDUCE_L1),
    ROW("ReduceL2", read_reduction, REDUCE_L2),
    ROW("ReduceSumSquare", read_reduction, REDUCE_SQUARES),
    {"ReduceProd", read_reduction, REDUCE_PRODUCT, .constants_only = true},
    ROW("Gemm", read_gemm, 0),
    ROW("MatMul", read_matmul, 0),
    {0},
};
