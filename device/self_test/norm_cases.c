// Batch norm.
#include "device/self_test/cases.h"

#include <math.h>

void case_moments(Trial *trial) {
    MomentsOp op = {0};
    op.batch = draw_batch(trial, &op.shape);
    const size_t count = op.batch * shape_size(op.shape);
    const float far = trial->coarse ? 40 : 1000;
    const float mean = trial->index % 3 == 1 ? far : 0.5F;
    describe(trial, "mean %g", mean);
    op.x = put_input(trial, "x", TYPE_TENSOR, draw_values(trial, count, mean, 2), count);
    op.scratch = PUT_SCRATCH(trial, sums_scratch, op.batch, op.shape);
    op.moments = put_output(trial, "moments", TYPE_FLOAT, NULL, 2 * op.shape.c);
    // Partial means near 1000 round by 3e-5, which a sound method passes on to the variance. Plain sums lose 0.1.
    *bound_of(trial, op.moments) = (Bound){mean == far ? 2e-4 : 2e-5, 1, 2};
    trial->device->operations.moments(trial->device, &op);
}

static const float *put_optional(Trial *trial, const char *name, size_t count) {
    if (one_in(trial, 3))
        return NULL;
    describe(trial, "%s", name);
    return put_random(trial, name, TYPE_FLOAT, count, 2);
}

static NormPrepareOp draw_preparation(Trial *trial, size_t channels) {
    NormPrepareOp op = {.channels = channels};
    op.count = one_in(trial, 4) ? 1 : draw(trial, 2, 50);
    op.epsilon = draw_real(trial, 1e-5F, 0.1F);
    op.update_rate = one_in(trial, 5) ? 1 : draw_real(trial, 0.05F, 0.9F);
    describe(trial, "%zu channels, count %zu", channels, op.count);
    if (!one_in(trial, 3)) {
        describe(trial, "moments");
        op.moments =
            put_input(trial, "moments", TYPE_FLOAT, draw_values(trial, 2 * channels, 1.5F, 1.4F), 2 * channels);
    }
    op.gamma = put_optional(trial, "gamma", channels);
    op.beta = put_optional(trial, "beta", channels);
    op.input_bias = put_optional(trial, "input_bias", channels);
    void *(*const put_running)(Trial *, const char *, BufferType, const void *, size_t) =
        op.moments ? put_output : put_input;
    op.running_mean = put_running(trial, "running_mean", TYPE_FLOAT, draw_values(trial, channels, 0, 1), channels);
    op.running_variance =
        put_running(trial, "running_variance", TYPE_FLOAT, draw_values(trial, channels, 1, 0.9F), channels);
    if (one_in(trial, 3)) {
        describe(trial, "running_weight");
        const float earlier = one_in(trial, 3) ? 0 : 3;
        op.running_weight =
            put_running(trial, "running_weight", TYPE_FLOAT, draw_values(trial, channels, earlier, earlier), channels);
    }
    op.coefficients = put_output(trial, "coefficients", TYPE_FLOAT, NULL, NORM_ROWS * channels);
    bound_of(trial, op.coefficients)->rows = NORM_ROWS;
    return op;
}

void case_norm_prepare(Trial *trial) {
    const NormPrepareOp op = draw_preparation(trial, trial->large ? draw(trial, 500, 2100) : draw_channels(trial));
    trial->device->operations.norm_prepare(trial->device, &op);
}

// Every other case has the channels for signs.
static size_t draw_norm_batch(Trial *trial, Shape *shape) {
    const size_t batch = draw_batch(trial, shape);
    if (trial->index % 2 && shape->c % SIGN_CHANNELS) {
        shape->c = round_up(shape->c, SIGN_CHANNELS);
        describe(trial, "widened to %zu channels", shape->c);
    }
    return batch;
}

float *draw_coefficients(Trial *trial, size_t channels) {
    float *coefficients = draw_values(trial, NORM_ROWS * channels, 0, 1);
    for (size_t c = 0; c < channels; c++) {
        float *inverse_deviation = &coefficients[NORM_INVERSE_DEVIATION * channels + c];
        float *scale = &coefficients[NORM_SCALE * channels + c];
        *inverse_deviation = 0.5F + fabsf(*inverse_deviation);
        *scale += copysignf(0.25F, *scale);
    }
    return coefficients;
}

static const float *put_coefficients(Trial *trial, const char *name, size_t channels) {
    describe(trial, "%s", name);
    return put_input(trial, name, TYPE_FLOAT, draw_sixteenths(trial, NORM_ROWS * channels), NORM_ROWS * channels);
}

void case_norm_apply(Trial *trial) {
    NormApplyOp op = {0};
    op.batch = draw_norm_batch(trial, &op.shape);
    op.activation = draw_activation(trial, false);
    const size_t count = op.batch * shape_size(op.shape);
    // Without a preparation every sum is exact, so that signs can be held to the bit.
    const bool prepares = trial->index % 3 == 0;
    float *x = prepares ? draw_values(trial, count, 0, 2) : draw_sixteenths(trial, count);
    if (one_in(trial, 3))
        x[draw(trial, 0, count - 1)] = NAN;
    op.x = put_input(trial, "x", TYPE_TENSOR, x, count);
    const NormPrepareOp prepare = prepares ? draw_preparation(trial, op.shape.c) : (NormPrepareOp){0};
    op.prepare = prepares ? &prepare : NULL;
    op.coefficients = prepares ? prepare.coefficients : put_coefficients(trial, "coefficients", op.shape.c);
    if (!one_in(trial, 3)) {
        describe(trial, "residual");
        op.residual = put_input(trial, "residual", TYPE_TENSOR, draw_sixteenths(trial, count), count);
        if (one_in(trial, 2))
            op.residual_coefficients = put_coefficients(trial, "residual coefficients", op.shape.c);
    }
    op.preactivation = put_preactivation(trial, op.activation, count);
    if (!prepares && activation_is_relu_like(op.activation) && op.shape.c % SIGN_CHANNELS == 0)
        op.signs = put_output(trial, "signs", TYPE_BYTE, NULL, count / 8);
    const void *const aliases[] = {NULL, op.x, op.residual};
    op.y = put_result(trial, "y", aliases[draw(trial, 0, LENGTH(aliases) - 1)], count);
    if (trial->coarse &&
        !activation_is_relu_like(op.activation)) // its input is rounded too, and its slope is up to 1.5
        bound_of(trial, op.y)->tolerance *= 2;
    trial->device->operations.norm_apply(trial->device, &op);
}

const void *put_off_kink(Trial *trial, const float *coefficients, size_t channels, size_t count) {
    float *x = draw_values(trial, count, 0, 2);
    for (size_t i = 0; i < count; i++) {
        const float *of_channel = coefficients + i % channels;
        const float normalised = x[i] * of_channel[NORM_SCALE * channels] + of_channel[NORM_SHIFT * channels];
        if (fabsf(normalised - roundf(normalised)) < 1e-3F)
            x[i] = storable(trial, x[i] + 0.25F);
    }
    return put_input(trial, "x", TYPE_TENSOR, x, count);
}

static float *put_channel_sums(Trial *trial, const char *name, const NormBackwardOp *op) {
    if (one_in(trial, 4))
        return NULL;
    describe(trial, "%s", name);
    const size_t channels = op->shape.c;
    const float typical = sqrtf((float)(op->batch * shape_pixels(op->shape)));
    const float *earlier = op->accumulate ? draw_values(trial, channels, 0, typical) : NULL;
    float *sums = put_output(trial, name, TYPE_FLOAT, earlier, channels);
    bound_of(trial, sums)->floor = typical;
    // A bf16 device may take its sums from g as it stored it in dresidual.
    if (trial->coarse && op->dresidual && op->activation.kind > ACTIVATION_RELU)
        bound_of(trial, sums)->tolerance = bound_of(trial, op->dresidual)->tolerance;
    return sums;
}

// Only the second half, from means that are given.
static void finish_norm_backward(Trial *trial, NormBackwardOp op) {
    const size_t channels = op.shape.c, count = op.batch * shape_size(op.shape);
    describe(trial, "has means");
    op.has_means = true;
    op.means = put_random(trial, "means", TYPE_FLOAT, 2 * channels, 0.5F);
    op.coefficients = put_coefficients(trial, "coefficients", channels);
    op.x = put_random(trial, "x", TYPE_TENSOR, count, 2);
    op.dy = put_random(trial, "dy", TYPE_TENSOR, count, 2);
    op.dx = put_result(trial, "dx", one_in(trial, 2) ? op.dy : NULL, count);
    op.scratch = PUT_SCRATCH(trial, sums_scratch, op.batch, op.shape);
    trial->device->operations.norm_backward(trial->device, &op);
}

void case_norm_backward(Trial *trial) {
    NormBackwardOp op = {0};
    op.batch = draw_norm_batch(trial, &op.shape);
    if (trial->index % 9 == 8) {
        finish_norm_backward(trial, op);
        return;
    }
    op.activation = draw_activation(trial, false);
    op.frozen = one_in(trial, 4);
    op.accumulate = one_in(trial, 2);
    const bool had_residual = trial->index % 4 < 2;
    describe(trial, "frozen %d, accumulate %d, residual %d", op.frozen, op.accumulate, had_residual);
    const size_t channels = op.shape.c, count = op.batch * shape_size(op.shape);
    const float *coefficients = draw_coefficients(trial, channels);
    op.coefficients = put_input(trial, "coefficients", TYPE_FLOAT, coefficients, NORM_ROWS * channels);
    op.x = put_off_kink(trial, coefficients, channels, count);
    op.dy = put_random(trial, "dy", TYPE_TENSOR, count, 2);
    const bool hidden = had_residual && op.activation.kind != ACTIVATION_NONE;
    if (hidden && activation_is_relu_like(op.activation) && channels % SIGN_CHANNELS == 0) {
        uint8_t *signs = host_memory(trial, count / 8, 1);
        for (size_t i = 0; i < count / 8; i++)
            signs[i] = (uint8_t)draw(trial, 0, UINT8_MAX);
        op.signs = put_input(trial, "signs", TYPE_BYTE, signs, count / 8);
    } else if (hidden) {
        op.saved = put_saved(trial, op.activation, count);
    }
    const bool stores_g = !activation_is_relu_like(op.activation), has_dx = !one_in(trial, 6);
    if ((had_residual && !one_in(trial, 5)) || (stores_g && !has_dx))
        op.dresidual = put_result(trial, "dresidual", one_in(trial, 2) ? op.dy : NULL, count);
    const void *const aliases[] = {NULL, stores_g && !op.dresidual ? NULL : op.x, op.dresidual == op.dy ? NULL : op.dy};
    if (has_dx)
        op.dx = put_result(trial, "dx", aliases[trial->index % LENGTH(aliases)], count);
    op.dgamma = put_channel_sums(trial, "dgamma", &op);
    op.dbeta = put_channel_sums(trial, "dbeta", &op);
    if (!op.frozen && one_in(trial, 3)) {
        op.means = put_output(trial, "means", TYPE_FLOAT, NULL, 2 * channels);
        if (trial->coarse && op.activation.kind > ACTIVATION_RELU) // it may sum g as it has stored it
            bound_of(trial, op.means)->tolerance = bound_of(trial, op.dy)->tolerance;
    }
    if (stores_g && !op.dresidual)
        op.dresidual = op.dx;
    op.scratch = PUT_SCRATCH(trial, sums_scratch, op.batch, op.shape);
    trial->device->operations.norm_backward(trial->device, &op);
}
