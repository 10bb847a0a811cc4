// Norms, softmax and dropout.
#include "interop/onnx/arithmetic.h"
#include "interop/onnx/operators.h"
#include "interop/onnx/parameters.h"
#include "interop/onnx/patterns.h"

#include <math.h>

#define USUAL_EPSILON 1e-5F // in ONNX and in ctrain

static double epsilon_of(Importer *importer) {
    return node_number(importer, "epsilon", NO_INPUT, USUAL_EPSILON);
}

static Draft *new_norm(Importer *importer, DraftKind kind, Draft *input) {
    Draft *norm = draft_alike(importer, kind, input);
    const double epsilon = epsilon_of(importer);
    return epsilon == USUAL_EPSILON ? norm
                                    : draft_key(importer, norm, "epsilon = %s", key_number(fmax(epsilon, 1e-20)).text);
}

// A tensor with a value for each index of these axes, in the view's rank.
static const Constant *over_axes(Importer *importer, const Constant *constant, Dims dims, unsigned axes) {
    for (size_t axis = 0; axis < dims.rank; axis++)
        dims.sizes[axis] = axes >> axis & 1 ? dims.sizes[axis] : 1;
    if (constant && constant_count(constant) != dims_count(&dims))
        return importer_refuse(importer, "its tensor \"%.200s\" has %zu values, not %zu", constant->name,
                               constant_count(constant), dims_count(&dims));
    return constant_reshape(importer, constant, dims);
}

// Inputs 1 and 2 as layers of their own, which the norm later takes in.
static const View *add_affine(Importer *importer, const View *view, unsigned axes) {
    for (size_t tensor = DRAFT_WEIGHT; view && tensor <= DRAFT_BIAS; tensor++) {
        const Constant *constant =
            parameter_of_norm(importer, node_optional_constant(importer, 1 + tensor), tensor == DRAFT_WEIGHT);
        if (constant)
            view =
                view_weigh(importer, view, DRAFT_SCALE, tensor, over_axes(importer, constant, view->dims, axes), true);
    }
    return view;
}

static const View *view_with_channels(Importer *importer) {
    const View *view = node_view(importer, 0);
    return !view || view->dims.rank >= 2 ? view : importer_refuse(importer, "its input has no channels");
}

// Weight standardisation is spelt as a norm of the weights, with a channel for each filter. `measures` says that the
// norm takes their own statistics.
static const Constant *standardised(Importer *importer, const Constant *weights, bool measures) {
    const Constant *gain = parameter_of_norm(importer, node_constant(importer, 1), 1);
    const Dims dims = weights->dims;
    if (!measures || dims.rank != 3 || dims.sizes[0] != 1 || (gain && constant_count(gain) != dims.sizes[1]) ||
        !constant_is_all(importer, node_constant(importer, 2), 0))
        return importer_refuse(importer,
                               "normalises a constant, which ctrain does only to standardise a convolution's weights");
    Constant *result = constant_copy(importer, weights);
    Standardisation *standardisation = importer_allocate(importer, 1, sizeof *standardisation);
    if (!result || !standardisation)
        return NULL;
    *standardisation = (Standardisation){dims.sizes[1], gain, epsilon_of(importer)};
    result->standardisation = standardisation;
    return result;
}

// PyTorch's newer exporter computes the statistics of weights [1, filters, size] before the norm, or stores them.
static bool is_given_own_statistics(Importer *importer, const Constant *weights) {
    const Constant *means = constant_load(importer, node_constant(importer, 3));
    const Constant *variances = constant_load(importer, node_constant(importer, 4));
    const size_t filters = weights->dims.sizes[1], size = weights->dims.sizes[2];
    if (!means || !variances || weights->dims.rank != 3 || constant_count(weights) == 0 ||
        constant_count(means) != filters || constant_count(variances) != filters || !constant_load(importer, weights) ||
        !importer_spend(importer, 2 * constant_count(weights)))
        return false;
    const double tolerance = importer->has_half_precision ? 1e-2 : 1e-4, epsilon = epsilon_of(importer);
    for (size_t filter = 0; filter < filters; filter++) {
        double mean = 0, variance = 0;
        for (size_t i = 0; i < size; i++)
            mean += constant_at(weights, filter * size + i) / (double)size;
        for (size_t i = 0; i < size; i++)
            variance += pow(constant_at(weights, filter * size + i) - mean, 2) / (double)size;
        if (!(fabs(constant_at(means, filter) - mean) <= tolerance * sqrt(variance + epsilon) &&
              fabs(constant_at(variances, filter) - variance) <= tolerance * (variance + epsilon)))
            return false;
    }
    return true;
}

static void read_batch_norm(Importer *importer, int variant) {
    (void)variant;
    const Constant *weights = node_input(importer, 0).constant;
    const View *view = weights ? NULL : view_with_channels(importer);
    if (!view) {
        const bool measures =
            weights && (node_integer(importer, "training_mode", 0) || is_given_own_statistics(importer, weights));
        node_give_constant(importer, weights ? standardised(importer, weights, measures) : NULL);
        return;
    }
    const Placement placement = placement_channels(view, 1U << 1);
    Draft *norm = new_norm(importer, DRAFT_BATCH_NORM, view_place(importer, view, &placement));
    // ONNX states the share of the old statistics, as a float.
    const double rate = round((1 - node_number(importer, "momentum", NO_INPUT, 0.9)) * 1e6) / 1e6;
    if (rate > 0 && rate <= 1 && rate != 0.1)
        norm = draft_key(importer, norm, "update_rate = %s", key_number(rate).text);
    for (size_t tensor = DRAFT_MEAN; norm && tensor <= DRAFT_VARIANCE; tensor++)
        norm->tensors[tensor] = over_axes(importer, node_constant(importer, 1 + tensor), (Dims){1, {norm->shape.c}}, 1);
    node_give_view(importer, add_affine(importer, view_of(importer, norm, view->dims, &placement), 1U << 1));
}

static const View *normalise_groups(Importer *importer, const View *view, Draft *input, size_t groups) {
    Draft *norm = new_norm(importer, groups == input->shape.c ? DRAFT_INSTANCE_NORM : DRAFT_GROUP_NORM, input);
    return view_over(importer, view,
                     groups == input->shape.c ? norm : draft_key(importer, norm, "groups = %zu", groups));
}

static const View *placed(Importer *importer, const View *view, Placement placement) {
    return view_of(importer, view_place(importer, view, &placement), view->dims, &placement);
}

// A group norm is spelt as an instance norm of a view whose second axis counts the groups.
static void read_instance_norm(Importer *importer, int variant) {
    (void)variant;
    const Constant *weights = node_input(importer, 0).constant;
    const View *view = weights ? NULL : view_with_channels(importer);
    if (!view) {
        node_give_constant(importer, weights ? standardised(importer, weights, true) : NULL);
        return;
    }
    const size_t groups = view->dims.sizes[0] * view->dims.sizes[1];
    if (view->run_count > 1 || view->layer->shape.c % groups)
        view = placed(importer, view, placement_image(view->dims.rank));
    if (view)
        node_give_view(importer, add_affine(importer, normalise_groups(importer, view, view->layer, groups), 1U << 1));
}

static void read_group_norm(Importer *importer, int variant) {
    (void)variant;
    const View *view = view_with_channels(importer);
    const Constant *gamma = node_constant(importer, 1);
    const size_t groups = (size_t)node_integer(importer, "num_groups", 0);
    if (!view || !gamma || !(view = placed(importer, view, placement_image(view->dims.rank))))
        return;
    const Dims dims = view->dims;
    if (!groups || dims.sizes[1] % groups) {
        importer_refuse(importer, "its groups do not divide %zu channels", dims.sizes[1]);
        return;
    }
    view = normalise_groups(importer, view, view->layer, dims.sizes[0] * groups);
    // Operator set 18 had a gamma and a beta for each group, not each channel.
    if (constant_count(gamma) != dims.sizes[1])
        view = view_reshape(importer, view,
                            (Dims){3, {dims.sizes[0], groups, dims_count(&dims) / dims.sizes[0] / groups}});
    node_give_view(importer, view_reshape(importer, add_affine(importer, view, 1U << 1), dims));
}

// The axis that the attribute names, or with `to_last` all from it on.
static unsigned stated_axes(Importer *importer, const View *view, int64_t otherwise, bool to_last) {
    const size_t axis = node_axis(importer, node_integer(importer, "axis", otherwise), view->dims.rank);
    const unsigned axes = to_last ? axes_from(axis, view->dims.rank) : 1U << axis;
    return node_spares_batch(importer, axes) ? axes : 0;
}

static void read_layer_norm(Importer *importer, int variant) {
    (void)variant;
    const View *view = node_view(importer, 0);
    const unsigned axes = view ? stated_axes(importer, view, -1, true) : 0;
    if (!axes)
        return;
    const Placement placement = placement_channels(view, axes);
    Draft *norm = new_norm(importer, DRAFT_LAYER_NORM, view_place(importer, view, &placement));
    node_give_view(importer, add_affine(importer, view_of(importer, norm, view->dims, &placement), axes));
}

static void read_lrn(Importer *importer, int variant) {
    (void)variant;
    const View *view = view_with_channels(importer);
    if (!view)
        return;
    const Placement placement = placement_channels(view, 1U << 1);
    Draft *lrn = draft_key(importer, draft_alike(importer, DRAFT_LRN, view_place(importer, view, &placement)),
                           "size = %lld\nalpha = %s\nbeta = %s\nk = %s", (long long)node_integer(importer, "size", 0),
                           key_number(node_number(importer, "alpha", NO_INPUT, 1e-4)).text,
                           key_number(node_number(importer, "beta", NO_INPUT, 0.75)).text,
                           key_number(node_number(importer, "bias", NO_INPUT, 1)).text);
    node_give_view(importer, view_of(importer, lrn, view->dims, &placement));
}

static void read_softmax(Importer *importer, int logarithm) {
    const View *view = node_view(importer, 0);
    const bool flattens = importer->model->operator_set < 13;
    const unsigned axes = view ? stated_axes(importer, view, flattens ? 1 : -1, flattens) : 0;
    if (!axes)
        return;
    const Placement placement = placement_channels(view, axes);
    Draft *softmax = draft_alike(importer, DRAFT_SOFTMAX, view_place(importer, view, &placement));
    node_give_view(importer, view_of(importer, logarithm ? make_function(importer, softmax, log) : softmax, view->dims,
                                     &placement));
}

// It keeps its rate also where it is switched off for inference, since the net is to train again.
static void read_dropout(Importer *importer, int variant) {
    (void)variant;
    const View *view = node_view(importer, 0);
    const double rate = node_number(importer, "ratio", 1, 0.5);
    if (view && rate > 0)
        view = view_over(
            importer, view,
            draft_key(importer, draft_alike(importer, DRAFT_DROPOUT, view->layer), "rate = %s", key_number(rate).text));
    node_give_view(importer, view);
}

const Operator norm_operators[] = {
    {"BatchNormalization", .read = read_batch_norm},
    {"InstanceNormalization", .read = read_instance_norm},
    {"GroupNormalization", .read = read_group_norm},
    {"LayerNormalization", .read = read_layer_norm},
    {"LRN", .read = read_lrn},
    {"Softmax", .read = read_softmax},
    {"LogSoftmax", .read = read_softmax, .variant = true},
    {"Dropout", .read = read_dropout},
    {0},
};
