// Convolutions. Inputs have mean 0, and are scaled so that a full window gives sums of deviation 1.
#include "device/self_test/cases.h"
#include "device/self_test/conv_shapes.h"

#include <math.h>
#include <string.h>

static const float UNIT_RADIUS = 1.7320508F; // of an even spread whose deviation is 1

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
static size_t choose(Trial *trial, const ConvShape *shape, ConvPass pass, bool narrow, bool fused) {
    ConvAlgorithm list[MAX_CONV_ALGORITHMS];
    const size_t listed = trial->device->operations.conv_algorithms(trial->device, shape, pass, list);
    trial->algorithm_count = 0;
    for (size_t i = 0; i < listed; i++)
        if (!fused || list[i].fuses)
            list[trial->algorithm_count++] = list[i];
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

// Gives x too.
static InputNorm put_input_norm(Trial *trial, const ConvShape *s, const void **x) {
    const float *coefficients = draw_coefficients(trial, s->in.c);
    *x = put_off_kink(trial, coefficients, s->in.c, s->batch * shape_size(s->in));
    const float *stored = put_input(trial, "x coefficients", TYPE_FLOAT, coefficients, NORM_ROWS * s->in.c);
    return (InputNorm){stored, draw_activation(trial, true)};
}

// So does this. The CPU can expand small images too, though it does not ask to.
static Expansion put_expansion(Trial *trial, const ConvShape *s, const void **x) {
    Expansion expansion = {.channels = draw(trial, 1, 64)};
    const ConvShape shape = conv_pointwise(s->batch, s->in, expansion.channels);
    describe(trial, "expanded from %zu channels", expansion.channels);
    *x = put_random(trial, "x", TYPE_TENSOR, s->batch * shape_size(shape.in), UNIT_RADIUS);
    expansion.weights = put_weights(trial, &shape, expansion.channels, NULL);
    expansion.scale = one_in(trial, 3) ? NULL : put_random(trial, "x scale", TYPE_FLOAT, s->in.c, 1);
    expansion.bias = one_in(trial, 3) ? NULL : put_random(trial, "x bias", TYPE_FLOAT, s->in.c, 1);
    expansion.activation = draw_activation(trial, false);
    return expansion;
}

// A first call prepares the weights. The second is given wrong ones, which it must not read.
static void convolve_prepared(Trial *trial, ConvForwardOp op) {
    describe(trial, "prepared");
    ConvForwardOp first = {op.shape,
                           op.algorithm,
                           op.workspace,
                           op.x,
                           op.weights,
                           .narrow_weights = op.narrow_weights,
                           .expansion = op.expansion};
    first.y = put_scratch(trial, op.shape.batch * shape_size(op.shape.out) * trial->device->element_bytes);
    first.prepared = put_scratch(trial, trial->chosen.prepared_bytes);
    const float *spoilt = put_scratch(trial, conv_weight_count(&op.shape) * sizeof(float));
    if (trial->chosen.prepared_bytes) {
        attempt(trial, (Calls){.forward = &first});
        op.weights = spoilt;
        op.prepared = first.prepared;
        op.is_prepared = true;
    }
    attempt(trial, (Calls){.forward = &op});
}

static void run_forward(Trial *trial, ConvShape shape, bool fused) {
    ConvForwardOp op = {.shape = shape};
    const ConvShape *s = &op.shape;
    const bool narrow = one_in(trial, 2);
    op.workspace = put_scratch(trial, choose(trial, s, PASS_FORWARD, narrow, fused));
    op.algorithm = trial->chosen.id;
    if (fused && s->groups > 1 && trial->index % 3 == 0)
        op.expansion = put_expansion(trial, s, &op.x);
    else if (fused)
        op.x_norm = put_input_norm(trial, s, &op.x);
    else
        op.x = put_random(trial, "x", TYPE_TENSOR, s->batch * shape_size(s->in), UNIT_RADIUS);
    op.weights = put_weights(trial, s, conv_weight_count(s) / s->out.c, narrow ? &op.narrow_weights : NULL);
    op.y = put_sums(trial, "y", TYPE_TENSOR, s->batch * shape_size(s->out), false);
    if (!one_in(trial, 5))
        draw_epilogue(trial, &op);
    if (trial->index % 2)
        convolve_prepared(trial, op);
    else
        attempt(trial, (Calls){.forward = &op});
}

void case_conv_forward(Trial *trial) {
    run_forward(trial, draw_conv_shape(trial), false);
}

void case_conv_fused_forward(Trial *trial) {
    run_forward(trial, draw_fused_shape(trial), true);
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

static size_t terms_of_dx(const ConvShape *s) {
    return min_size(divide_up(s->kernel.h, s->stride.h), s->out.h) *
           min_size(divide_up(s->kernel.w, s->stride.w), s->out.w) * s->out.c / s->groups;
}

static void run_data_gradient(Trial *trial, ConvShape shape) {
    ConvDataGradientOp op = {.shape = shape};
    const ConvShape *s = &op.shape;
    const bool narrow = one_in(trial, 2);
    const size_t workspace_bytes = choose(trial, s, PASS_DATA_GRADIENT, narrow, false);
    const ConvAlgorithm stager = one_in(trial, 2) ? find_dy_stager(trial, s) : (ConvAlgorithm){0};
    op.dy_is_staged = stager.name[0] != 0;
    if (op.dy_is_staged)
        describe(trial, "after %s", stager.name);
    op.workspace = put_scratch(trial, max_size(workspace_bytes, stager.workspace_bytes));
    op.algorithm = trial->chosen.id;
    op.accumulate = draw_accumulate(trial);
    op.dy = put_random(trial, "dy", TYPE_TENSOR, s->batch * shape_size(s->out), UNIT_RADIUS);
    op.weights = put_weights(trial, s, terms_of_dx(s), narrow ? &op.narrow_weights : NULL);
    op.dx = put_sums(trial, "dx", TYPE_TENSOR, s->batch * shape_size(s->in), op.accumulate);
    const ConvWeightGradientOp before = {
        *s,    stager.id, op.workspace,
        op.dx, op.dy,     .dweights = put_scratch(trial, op.dy_is_staged ? conv_weight_count(s) * sizeof(float) : 0)};
    attempt(trial, (Calls){.weight_gradient = op.dy_is_staged ? &before : NULL, .data_gradient = &op});
}

void case_conv_data_gradient(Trial *trial) {
    run_data_gradient(trial, draw_conv_shape(trial));
}

static void run_weight_gradient(Trial *trial, ConvShape shape) {
    ConvWeightGradientOp op = {.shape = shape};
    const ConvShape *s = &op.shape;
    op.workspace = put_scratch(trial, choose(trial, s, PASS_WEIGHT_GRADIENT, false, false));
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

void case_conv_weight_gradient(Trial *trial) {
    run_weight_gradient(trial, draw_conv_shape(trial));
}

// Every 3 · TRANSPOSED_SHAPES cases give each shape each pass.
void case_conv_transposed(Trial *trial) {
    const ConvShape shape = draw_transposed_shape(trial);
    const ConvPass pass = (ConvPass)((trial->index + trial->index / TRANSPOSED_SHAPES) % PASS_COUNT);
    describe(trial, "pass %d", (int)pass);
    if (pass == PASS_FORWARD)
        run_forward(trial, shape, false);
    else
        (pass == PASS_DATA_GRADIENT ? run_data_gradient : run_weight_gradient)(trial, shape);
}

// As put_totals, for sums of the algorithm's products.
static float *put_product_totals(Trial *trial, const char *name, size_t count, size_t terms, bool accumulate) {
    float *totals = put_totals(trial, name, count, terms, accumulate);
    bound_of(trial, totals)->tolerance = trial->chosen.tolerance;
    return totals;
}

void case_conv_fused_gradients(Trial *trial) {
    FusedGradients fused = {.accumulate = draw_accumulate(trial)};
    ConvDataGradientOp op = {.shape = draw_fused_shape(trial), .fused = &fused};
    const ConvShape *s = &op.shape;
    const size_t in_pixels = s->batch * shape_pixels(s->in), out_pixels = s->batch * shape_pixels(s->out);
    op.workspace = put_scratch(trial, choose(trial, s, PASS_DATA_GRADIENT, false, true));
    op.algorithm = trial->chosen.id;
    op.dy = put_random(trial, "dy", TYPE_TENSOR, out_pixels * s->out.c, UNIT_RADIUS);
    op.weights = put_weights(trial, s, terms_of_dx(s), NULL);
    fused.dweights = put_product_totals(trial, "dweights", conv_weight_count(s), out_pixels, fused.accumulate);
    if (one_in(trial, 4)) {
        fused.x = put_random(trial, "x", TYPE_TENSOR, in_pixels * s->in.c, UNIT_RADIUS);
        op.accumulate = draw_accumulate(trial);
    } else {
        fused.x_norm = put_input_norm(trial, s, &fused.x);
        fused.x_means = put_sums(trial, "x means", TYPE_FLOAT, 2 * s->in.c, false);
        if (!one_in(trial, 4)) {
            fused.dgamma = put_product_totals(trial, "dgamma", s->in.c, in_pixels, fused.accumulate);
            fused.dbeta = put_product_totals(trial, "dbeta", s->in.c, in_pixels, fused.accumulate);
        }
    }
    if (one_in(trial, 3)) {
        fused.dbias = put_product_totals(trial, "dbias", s->out.c, out_pixels, fused.accumulate);
    } else {
        describe(trial, "with a norm after it");
        fused.y = put_random(trial, "y", TYPE_TENSOR, out_pixels * s->out.c, 2);
        fused.y_coefficients =
            put_input(trial, "y coefficients", TYPE_FLOAT, draw_coefficients(trial, s->out.c), NORM_ROWS * s->out.c);
        fused.y_means = put_random(trial, "y means", TYPE_FLOAT, 2 * s->out.c, 0.25F);
    }
    op.dx = put_sums(trial, "dx", TYPE_TENSOR, in_pixels * s->in.c, op.accumulate);
    attempt(trial, (Calls){.data_gradient = &op});
}
