// Batch norm.
#include "device/reference/reference.h"

#include <math.h>

void reference_moments(Device *device, const MomentsOp *op) {
    (void)device;
    const size_t channels = op->shape.c, count = op->batch * shape_pixels(op->shape);
    const float *x = op->x;
    for (size_t c = 0; c < channels; c++) {
        double sum = 0, squares = 0;
        for (size_t i = 0; i < count; i++)
            sum += x[i * channels + c];
        const double mean = sum / (double)count;
        for (size_t i = 0; i < count; i++)
            squares += (x[i * channels + c] - mean) * (x[i * channels + c] - mean);
        op->moments[c] = (float)mean;
        op->moments[channels + c] = (float)(squares / (double)count);
    }
}

static void update_running(const NormPrepareOp *op, size_t c) {
    double rate = op->update_rate;
    if (op->running_weight) {
        op->running_weight[c] = (float)((1 - rate) * op->running_weight[c] + 1);
        rate = 1.0 / op->running_weight[c];
    }
    const double mean = op->moments[c];
    const double unbiased = op->moments[op->channels + c] * (double)op->count / fmax((double)op->count - 1, 1);
    op->running_mean[c] = (float)(op->running_mean[c] + rate * (mean - op->running_mean[c]));
    op->running_variance[c] = (float)(op->running_variance[c] + rate * (unbiased - op->running_variance[c]));
}

void reference_norm_prepare(Device *device, const NormPrepareOp *op) {
    (void)device;
    const size_t channels = op->channels;
    for (size_t c = 0; c < channels; c++) {
        const double mean = op->moments ? op->moments[c] : op->running_mean[c];
        const double variance = op->moments ? op->moments[channels + c] : op->running_variance[c];
        const double inverse_deviation = 1 / sqrt(variance + op->epsilon);
        const double scale = (op->gamma ? op->gamma[c] : 1) * inverse_deviation;
        const double shift = (op->beta ? op->beta[c] : 0) + ((op->input_bias ? op->input_bias[c] : 0) - mean) * scale;
        op->coefficients[NORM_MEAN * channels + c] = (float)mean;
        op->coefficients[NORM_INVERSE_DEVIATION * channels + c] = (float)inverse_deviation;
        op->coefficients[NORM_SCALE * channels + c] = (float)scale;
        op->coefficients[NORM_SHIFT * channels + c] = (float)shift;
        if (op->moments)
            update_running(op, c);
    }
}

// x · scale + shift for element i.
static double normalised(const float *x, const float *coefficients, size_t channels, size_t i) {
    const float *of_channel = coefficients + i % channels;
    return (double)x[i] * of_channel[NORM_SCALE * channels] + of_channel[NORM_SHIFT * channels];
}

static double residual_at(const NormApplyOp *op, size_t i) {
    if (!op->residual)
        return 0;
    const float *residual = op->residual;
    return op->residual_coefficients ? normalised(residual, op->residual_coefficients, op->shape.c, i) : residual[i];
}

void reference_norm_apply(Device *device, const NormApplyOp *op) {
    if (op->prepare)
        reference_norm_prepare(device, op->prepare);
    float *y = op->y;
    for (size_t i = 0; i < op->batch * shape_size(op->shape); i++) {
        const double sum = normalised(op->x, op->coefficients, op->shape.c, i) + residual_at(op, i);
        if (op->signs)
            op->signs[i / 8] = (uint8_t)((i % 8 ? op->signs[i / 8] : 0) | (sum > 0) << i % 8);
        if (op->preactivation)
            ((float *)op->preactivation)[i] = (float)sum;
        y[i] = (float)reference_activation(op->activation, op->preactivation ? (float)sum : sum);
    }
}

// g in the formula.
static double gradient_at(const NormBackwardOp *op, size_t i) {
    double saved = normalised(op->x, op->coefficients, op->shape.c, i);
    if (op->signs)
        saved = op->signs[i / 8] >> i % 8 & 1;
    else if (op->saved)
        saved = ((const float *)op->saved)[i];
    else if (activation_need(op->activation) == NEEDS_OUTPUT)
        saved = reference_activation(op->activation, saved);
    return ((const float *)op->dy)[i] * reference_derivative(op->activation, saved);
}

static void norm_backward_channel(const NormBackwardOp *op, size_t c) {
    const size_t channels = op->shape.c, end = op->batch * shape_size(op->shape);
    const double count = (double)(op->batch * shape_pixels(op->shape));
    const double mean = op->coefficients[NORM_MEAN * channels + c];
    const double inverse_deviation = op->coefficients[NORM_INVERSE_DEVIATION * channels + c];
    const double scale = op->coefficients[NORM_SCALE * channels + c];
    const float *x = op->x;
    double sum_g = 0, sum_gu = 0;
    for (size_t i = c; i < end; i += channels) {
        sum_g += gradient_at(op, i);
        sum_gu += gradient_at(op, i) * (x[i] - mean) * inverse_deviation;
    }
    if (op->has_means) {
        sum_g = op->means[c] * count;
        sum_gu = op->means[channels + c] * count;
    } else if (op->means) {
        op->means[c] = (float)(sum_g / count);
        op->means[channels + c] = (float)(sum_gu / count);
    }
    if (op->dbeta)
        op->dbeta[c] = (float)(sum_g + (op->accumulate ? op->dbeta[c] : 0));
    if (op->dgamma)
        op->dgamma[c] = (float)(sum_gu + (op->accumulate ? op->dgamma[c] : 0));
    for (size_t i = c; i < end; i += channels) {
        const double g = gradient_at(op, i), u = (x[i] - mean) * inverse_deviation;
        if (op->dresidual)
            ((float *)op->dresidual)[i] = (float)g;
        if (op->dx)
            ((float *)op->dx)[i] = (float)(scale * (op->frozen ? g : g - sum_g / count - u * sum_gu / count));
    }
}

void reference_norm_backward(Device *device, const NormBackwardOp *op) {
    (void)device;
    for (size_t c = 0; c < op->shape.c; c++)
        norm_backward_channel(op, c);
}
