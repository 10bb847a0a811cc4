// Convolutions. Inputs have mean 0, and are scaled so that a full window gives sums of deviation 1.
#include "device/self_test/cases.h"

#include <math.h>
#include <string.h>

static const float UNIT_RADIUS = 1.7320508F; // of an even spread whose deviation is 1

typedef enum {
    FAMILY_3X3,
    FAMILY_ANY,
    FAMILY_WIDE, // 5×5, 7×7 and 9×9
    FAMILY_FIRST_LAYER,
    FAMILY_POINTWISE,
    FAMILY_GROUPED,
    FAMILY_DENSE,
    FAMILY_DEPTHWISE,
    FAMILY_STRIDED,
    FAMILY_COUNT,
} Family;

static Pair square(size_t side) {
    return (Pair){side, side};
}

static Pair draw_pair(Trial *trial, size_t lowest, size_t highest) {
    const size_t h = draw(trial, lowest, highest);
    return (Pair){h, draw(trial, lowest, highest)};
}

static void draw_groups(Trial *trial, ConvShape *s, size_t groups) {
    s->groups = groups;
    s->in.c = round_up(s->in.c, groups);
    s->out.c = round_up(s->out.c, groups);
    if (groups > 1 && one_in(trial, 3))
        s->in.c = s->out.c = 16 * groups;
}

// Sets the kernel, stride, dilation and groups, and the channels where the family cares.
static void draw_family(Trial *trial, Family family, ConvShape *s) {
    switch (family) {
    case FAMILY_3X3:
        s->kernel = square(3);
        break;
    case FAMILY_WIDE:
        s->kernel = square(5 + 2 * ((trial->index / FAMILY_COUNT) % 3));
        break;
    case FAMILY_FIRST_LAYER:
        s->in.c = one_in(trial, 2) ? 3 : draw(trial, 1, 4);
        s->kernel = square(draw(trial, 3, 11));
        s->stride = square(one_in(trial, 2) ? 2 : draw(trial, 1, 4));
        break;
    case FAMILY_POINTWISE:
        s->stride = square(draw(trial, 1, 2));
        break;
    case FAMILY_GROUPED:
        s->kernel = square(1 + 2 * draw(trial, one_in(trial, 4) ? 0 : 1, 2));
        draw_groups(trial, s, draw(trial, 2, 4));
        break;
    case FAMILY_DEPTHWISE:
        s->kernel = square(1 + 2 * draw(trial, 1, 3));
        s->stride = square(draw(trial, 1, 2));
        s->groups = s->in.c;
        s->out.c = s->in.c * (one_in(trial, 4) ? 2 : 1);
        break;
    case FAMILY_STRIDED:
        s->kernel = square(draw(trial, 2, 5));
        s->stride = square(2);
        break;
    case FAMILY_DENSE:
        s->batch = trial->large ? draw(trial, 60, 200) : draw_channels(trial);
        s->in.c *= draw(trial, 1, 12);
        s->out.c *= trial->large ? 3 : 1;
        break;
    default:
        s->kernel = draw_pair(trial, 1, 7);
        s->stride = draw_pair(trial, 1, 3);
        s->dilation = draw_pair(trial, 1, 3);
        draw_groups(trial, s, draw(trial, 1, 2));
    }
}

// The least input, or up to stride - 1 more, that gives about `wanted` outputs. `pads` is the sum of both sides.
static void fit_side(size_t wanted, size_t spare, size_t reach, size_t stride, size_t pads, size_t *in, size_t *out) {
    *in = max_size((wanted - 1) * stride + reach + spare % stride, pads + 1) - pads;
    *out = (*in + pads - reach) / stride + 1;
}

static ConvShape draw_shape(Trial *trial) {
    // The first large cases are of the families that do the most work in real nets.
    static const Family large[] = {FAMILY_3X3,     FAMILY_WIDE, FAMILY_FIRST_LAYER, FAMILY_DENSE,  FAMILY_POINTWISE,
                                   FAMILY_GROUPED, FAMILY_ANY,  FAMILY_DEPTHWISE,   FAMILY_STRIDED};
    const Family family = trial->large ? large[trial->index / 8 % LENGTH(large)] : trial->index % FAMILY_COUNT;
    ConvShape s = {.kernel = square(1), .stride = square(1), .dilation = square(1), .groups = 1};
    s.batch = trial->large ? draw(trial, 3, 9) : draw(trial, 1, 4);
    s.in.c = draw_channels(trial) + (trial->large ? 16 * draw(trial, 1, 6) : 0);
    s.out.c = draw_channels(trial) + (trial->large ? 16 * draw(trial, 1, 6) : 0);
    draw_family(trial, family, &s);

    const Pair reach = {(s.kernel.h - 1) * s.dilation.h + 1, (s.kernel.w - 1) * s.dilation.w + 1};
    const size_t padding = draw(trial, 0, 5); // none, any, or "same"
    if (padding == 1 && family != FAMILY_DENSE) {
        s.pad.h = draw(trial, 0, reach.h);
        s.pad.w = draw(trial, 0, reach.w);
    } else if (padding > 1) {
        s.pad = (Pair){reach.h / 2, reach.w / 2};
    }
    Pair pad_end = s.pad;
    if (family != FAMILY_DENSE && one_in(trial, 3)) {
        pad_end.h = draw(trial, 0, reach.h);
        pad_end.w = draw(trial, 0, reach.w);
    }

    Pair wanted = family == FAMILY_DENSE ? square(1)
                  : trial->large         ? draw_pair(trial, 13, 33)
                                         : draw_pair(trial, 1, 15);
    const size_t most_products = trial->large ? 120000000 : 6000000;
    while (s.batch * wanted.h * wanted.w * conv_weight_count(&s) > most_products && wanted.h * wanted.w > 1) {
        if (s.batch > 2)
            s.batch--;
        else if (wanted.h > wanted.w)
            wanted.h--;
        else
            wanted.w--;
    }
    const Pair spare = draw_pair(trial, 0, 11);
    fit_side(wanted.h, spare.h, reach.h, s.stride.h, s.pad.h + pad_end.h, &s.in.h, &s.out.h);
    fit_side(wanted.w, spare.w, reach.w, s.stride.w, s.pad.w + pad_end.w, &s.in.w, &s.out.w);
    describe(trial, "batch %zu of %zux%zux%zu to %zux%zux%zu", s.batch, s.in.c, s.in.h, s.in.w, s.out.c, s.out.h,
             s.out.w);
    describe(trial, "kernel %zux%zu, stride %zux%zu, pad %zux%zu and %zux%zu, dilation %zux%zu, groups %zu", s.kernel.h,
             s.kernel.w, s.stride.h, s.stride.w, s.pad.h, s.pad.w, pad_end.h, pad_end.w, s.dilation.h, s.dilation.w,
             s.groups);
    return s;
}

static const char *fault_of_list(const Device *device, const ConvAlgorithm *list, size_t count) {
    const float loosest = device->precision == PRECISION_FP32 ? 2e-3F : 5e-2F;
    bool deterministic = false;
    for (size_t i = 0; i < count; i++) {
        deterministic |= list[i].deterministic;
        if (!(list[i].tolerance > 0 && list[i].tolerance <= loosest))
            return "an algorithm states no tolerance, or one too loose to check anything";
        for (size_t j = 0; j < i; j++)
            if (strcmp(list[i].name, list[j].name) == 0)
                return "two algorithms share a name";
    }
    return deterministic ? NULL : "no deterministic algorithm is listed";
}

// As "cudnn-direct-e62.0" and "cudnn-direct-e45.1" do.
static bool share_form(const char *name, const char *other) {
    const char *first = strchr(name, '-'), *last = strrchr(name, '-');
    return first != last && strncmp(name, other, (size_t)(last - name) + 1) == 0;
}

// Picks this trial's algorithm, and returns the size of its workspace.
static size_t choose(Trial *trial, const ConvShape *shape, ConvPass pass, bool narrow) {
    ConvAlgorithm list[MAX_CONV_ALGORITHMS];
    trial->algorithm_count = trial->device->operations.conv_algorithms(trial->device, shape, pass, list);
    trial->fault = fault_of_list(trial->device, list, trial->algorithm_count);
    if (trial->algorithm_count)
        trial->chosen = list[trial->algorithm];
    trial->next_form = trial->algorithm + 1;
    while (trial->next_form < trial->algorithm_count && share_form(trial->chosen.name, list[trial->next_form].name))
        trial->next_form++;
    if (narrow)
        describe(trial, "narrow weights");
    return trial->chosen.workspace_bytes - (narrow ? trial->chosen.narrowing_bytes : 0);
}

// A convolution's calls, which a library may refuse.
typedef struct {
    Device *device;
    const ConvForwardOp *forward;
    const ConvWeightGradientOp *weight_gradient;
    const ConvDataGradientOp *data_gradient;
} Calls;

static void enqueue_calls(void *context) {
    const Calls *calls = context;
    const DeviceOperations *operations = &calls->device->operations;
    if (calls->forward)
        operations->conv_forward(calls->device, calls->forward);
    if (calls->weight_gradient)
        operations->conv_weight_gradient(calls->device, calls->weight_gradient);
    if (calls->data_gradient)
        operations->conv_data_gradient(calls->device, calls->data_gradient);
}

static void attempt(Trial *trial, Calls calls) {
    calls.device = trial->device;
    trial->refused = trial->algorithm_count &&
                     trial->device->runtime.attempt(trial->device, enqueue_calls, &calls) >= ATTEMPT_REFUSED;
}

// Weights are not rounded beforehand: a device that narrows them must count that in its tolerance.
static const float *put_weights(Trial *trial, const ConvShape *shape, size_t terms, const void **narrow) {
    float *weights = draw_values(trial, conv_weight_count(shape), 0, UNIT_RADIUS);
    const float factor = 1 / sqrtf((float)terms);
    for (size_t i = 0; i < conv_weight_count(shape); i++)
        weights[i] *= factor;
    if (narrow)
        *narrow = put_input(trial, "narrow weights", TYPE_TENSOR, weights, conv_weight_count(shape));
    return put_input(trial, "weights", TYPE_FLOAT, weights, conv_weight_count(shape));
}

static void *put_sums(Trial *trial, const char *name, BufferType type, size_t count, bool accumulate) {
    void *sums = put_output(trial, name, type, accumulate ? draw_values(trial, count, 0, 1) : NULL, count);
    bound_of(trial, sums)->tolerance = trial->chosen.tolerance;
    return sums;
}

static void draw_epilogue(Trial *trial, ConvForwardOp *op) {
    const size_t filters = op->shape.out.c;
    op->activation = draw_activation(trial, false);
    op->preactivation = put_preactivation(trial, op->activation, op->shape.batch * shape_size(op->shape.out));
    if (op->preactivation)
        *bound_of(trial, op->preactivation) = *bound_of(trial, op->y);
    if (!activation_is_relu_like(op->activation)) // it may shrink the largest sum, of 4 deviations, but not its error
        bound_of(trial, op->y)->floor = 4;
    if (one_in(trial, 3))
        op->scale = put_random(trial, "scale", TYPE_FLOAT, filters, 1);
    if (one_in(trial, 3))
        op->residual = put_random(trial, "residual", TYPE_TENSOR, op->shape.batch * shape_size(op->shape.out), 1);
    if (one_in(trial, 2)) {
        op->moments = put_output(trial, "moments", TYPE_FLOAT, NULL, 2 * filters);
        // An error e in y, which is up to 4 deviations times the tolerance, moves the variance by 2·e·deviation.
        *bound_of(trial, op->moments) = (Bound){fmax(8 * trial->chosen.tolerance, 2e-5), 1, 2};
    }
    if (!one_in(trial, 3)) {
        const bool far = op->moments && one_in(trial, 4) && !trial->coarse; // ruins a variance taken from plain sums
        float *bias = draw_values(trial, filters, far ? 100 : 0, 1);
        if (far)
            bound_of(trial, op->moments)->tolerance += 1e-4;
        else if (one_in(trial, 6))
            bias[draw(trial, 0, filters - 1)] = NAN;
        op->bias = put_input(trial, "bias", TYPE_FLOAT, bias, filters);
    }
    describe(trial, "with%s%s%s%s", op->scale ? " scale" : "", op->bias ? " bias" : "", op->residual ? " residual" : "",
             op->moments ? " moments" : "");
}

void case_conv_forward(Trial *trial) {
    ConvForwardOp op = {.shape = draw_shape(trial)};
    const ConvShape *s = &op.shape;
    const bool narrow = one_in(trial, 2);
    op.workspace = put_scratch(trial, choose(trial, s, PASS_FORWARD, narrow));
    op.algorithm = trial->chosen.id;
    op.x = put_random(trial, "x", TYPE_TENSOR, s->batch * shape_size(s->in), UNIT_RADIUS);
    op.weights = put_weights(trial, s, conv_weight_count(s) / s->out.c, narrow ? &op.narrow_weights : NULL);
    op.y = put_sums(trial, "y", TYPE_TENSOR, s->batch * shape_size(s->out), false);
    if (!one_in(trial, 5))
        draw_epilogue(trial, &op);
    attempt(trial, (Calls){.forward = &op});
}

// A weight gradient that leaves dy in the workspace as the chosen algorithm wants it; one with no name if there is
// none.
static ConvAlgorithm find_dy_stager(const Trial *trial, const ConvShape *shape) {
    ConvAlgorithm list[MAX_CONV_ALGORITHMS];
    const size_t count = trial->chosen.dy_form ? trial->device->operations.conv_algorithms(trial->device, shape,
                                                                                           PASS_WEIGHT_GRADIENT, list)
                                               : 0;
    for (size_t i = 0; i < count; i++)
        if (list[i].dy_form == trial->chosen.dy_form)
            return list[i];
    return (ConvAlgorithm){0};
}

void case_conv_data_gradient(Trial *trial) {
    ConvDataGradientOp op = {.shape = draw_shape(trial)};
    const ConvShape *s = &op.shape;
    const bool narrow = one_in(trial, 2);
    const size_t workspace_bytes = choose(trial, s, PASS_DATA_GRADIENT, narrow);
    const ConvAlgorithm stager = one_in(trial, 2) ? find_dy_stager(trial, s) : (ConvAlgorithm){0};
    op.dy_is_staged = stager.name[0] != 0;
    if (op.dy_is_staged)
        describe(trial, "after %s", stager.name);
    op.workspace = put_scratch(trial, max_size(workspace_bytes, stager.workspace_bytes));
    op.algorithm = trial->chosen.id;
    op.accumulate = draw_accumulate(trial);
    op.dy = put_random(trial, "dy", TYPE_TENSOR, s->batch * shape_size(s->out), UNIT_RADIUS);
    const size_t taps = min_size(divide_up(s->kernel.h, s->stride.h), s->out.h) *
                        min_size(divide_up(s->kernel.w, s->stride.w), s->out.w);
    op.weights = put_weights(trial, s, taps * s->out.c / s->groups, narrow ? &op.narrow_weights : NULL);
    op.dx = put_sums(trial, "dx", TYPE_TENSOR, s->batch * shape_size(s->in), op.accumulate);
    const ConvWeightGradientOp before = {
        *s,    stager.id, op.workspace,
        op.dx, op.dy,     .dweights = put_scratch(trial, op.dy_is_staged ? conv_weight_count(s) * sizeof(float) : 0)};
    attempt(trial, (Calls){.weight_gradient = op.dy_is_staged ? &before : NULL, .data_gradient = &op});
}

void case_conv_weight_gradient(Trial *trial) {
    ConvWeightGradientOp op = {.shape = draw_shape(trial)};
    const ConvShape *s = &op.shape;
    op.workspace = put_scratch(trial, choose(trial, s, PASS_WEIGHT_GRADIENT, false));
    op.algorithm = trial->chosen.id;
    op.accumulate = draw_accumulate(trial);
    const size_t terms = s->batch * shape_pixels(s->out);
    op.x = put_random(trial, "x", TYPE_TENSOR, s->batch * shape_size(s->in), UNIT_RADIUS);
    op.dy = put_random(trial, "dy", TYPE_TENSOR, terms * s->out.c, UNIT_RADIUS / sqrtf((float)terms));
    op.dweights = put_sums(trial, "dweights", TYPE_FLOAT, conv_weight_count(s), op.accumulate);
    if (!one_in(trial, 3))
        op.dbias = put_sums(trial, "dbias", TYPE_FLOAT, s->out.c, op.accumulate);
    attempt(trial, (Calls){.weight_gradient = &op});
}
