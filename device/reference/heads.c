// Softmax, the losses and accuracy.
#include "device/reference/reference.h"

#include <assert.h>
#include <math.h>

// log Σ exp(x)
static double log_sum_exp(const float *x, size_t count) {
    double largest = x[0], sum = 0;
    for (size_t i = 0; i < count; i++)
        largest = fmax(largest, x[i]);
    for (size_t i = 0; i < count; i++)
        sum += exp(x[i] - largest);
    return largest + log(sum);
}

void reference_softmax(Device *device, const SoftmaxOp *op) {
    (void)device;
    for (size_t pixel = 0; pixel < op->pixels; pixel++) {
        const float *x = (const float *)op->x + pixel * op->channels;
        float *y = (float *)op->y + pixel * op->channels;
        const double normaliser = log_sum_exp(x, op->channels);
        for (size_t c = 0; c < op->channels; c++)
            y[c] = (float)exp(x[c] - normaliser);
    }
}

void reference_softmax_backward(Device *device, const SoftmaxBackwardOp *op) {
    (void)device;
    const float *y = op->y, *dy = op->dy;
    float *dx = op->dx;
    for (size_t start = 0; start < op->pixels * op->channels; start += op->channels) {
        double sum = 0;
        for (size_t i = start; i < start + op->channels; i++)
            sum += (double)y[i] * dy[i];
        for (size_t i = start; i < start + op->channels; i++)
            dx[i] = (float)(y[i] * (dy[i] - sum));
    }
}

// Where value j of record n, counted in C,H,W order, lies in an NHWC tensor.
static size_t tensor_index(const Head *head, size_t n, size_t j) {
    const size_t pixels = shape_pixels(head->shape);
    return (n * pixels + j % pixels) * head->shape.c + j / pixels;
}

static double score(const Head *head, size_t n, size_t j) {
    return ((const float *)head->x)[tensor_index(head, n, j)];
}

static double target(const Head *head, size_t n, size_t j) {
    if (head->target.values)
        return head->target.values[n * shape_size(head->shape) + j];
    if (head->target.tensor)
        return ((const float *)head->target.tensor)[tensor_index(head, n, j)];
    assert(head->target.classes);
    const ClassLabel label = head->target.classes[n];
    return ((size_t)label.label == j ? 1.0 - label.mix : 0) + ((size_t)label.other == j ? label.mix : 0);
}

static bool counts(const Head *head, size_t n) {
    return head->first + n < head->state->valid &&
           !(head->ignores && head->target.classes && head->target.classes[n].label == head->ignore_label);
}

static void add_to_tally(const Head *head, double term, double count) {
    head->tally->sum += term;
    head->tally->count += count;
    if (!isfinite((float)term) && !head->tally->first_bad_step)
        head->tally->first_bad_step = head->state->step + 1;
}

static double class_weight(const LossOp *op, size_t j) {
    return op->class_weights ? op->class_weights[j] : 1;
}

static double record_count(const LossOp *op, size_t n) {
    if (!op->class_weights || op->kind != LOSS_SOFTMAX || !op->head.target.classes)
        return 1;
    double count = 0;
    for (size_t j = 0; j < shape_size(op->head.shape); j++)
        count += class_weight(op, j) * target(&op->head, n, j);
    return count;
}

static double record_weight(const LossOp *op) {
    double counted = 0;
    for (size_t n = 0; op->own_mean && n < op->head.batch; n++)
        counted += counts(&op->head, n) ? record_count(op, n) : 0;
    return counted > 0 ? (double)op->head.batch / counted : 1;
}

static void set_gradient(const LossOp *op, size_t n, size_t j, double gradient, double weight) {
    if (op->dx)
        ((float *)op->dx)[tensor_index(&op->head, n, j)] =
            (float)(gradient * op->head.state->loss_scales[op->index] * weight);
}

static double smoothed_target(const LossOp *op, size_t n, size_t j) {
    return class_weight(op, j) *
           ((1.0 - op->smoothing) * target(&op->head, n, j) + op->smoothing / (double)shape_size(op->head.shape));
}

static double softmax_term(const LossOp *op, size_t n, double weight) {
    const Head *head = &op->head;
    const size_t width = shape_size(head->shape);
    const double normaliser = log_sum_exp((const float *)head->x + n * width, width);
    double term = 0, mass = 0;
    for (size_t j = 0; j < width; j++) {
        term -= smoothed_target(op, n, j) * (score(head, n, j) - normaliser);
        mass += smoothed_target(op, n, j);
    }
    for (size_t j = 0; j < width; j++)
        set_gradient(op, n, j, mass * exp(score(head, n, j) - normaliser) - smoothed_target(op, n, j), weight);
    return term;
}

static double value_term(const LossOp *op, size_t j, double x, double t, double *slope) {
    const double d = x - t;
    if (op->kind == LOSS_SIGMOID) {
        const double extra = (class_weight(op, j) - 1) * t, tail = log1p(exp(-fabs(x)));
        *slope = 1 / (1 + exp(-x)) - t - extra / (1 + exp(x));
        return fmax(x, 0) - x * t + tail + extra * (fmax(-x, 0) + tail);
    }
    if (op->kind == LOSS_MSE) {
        *slope = 2 * d;
        return d * d;
    }
    const double sign = (d > 0) - (d < 0), delta = op->delta;
    if (op->kind == LOSS_L1) {
        *slope = sign;
        return fabs(d);
    }
    *slope = fabs(d) <= delta ? d : delta * sign;
    return fabs(d) <= delta ? d * d / 2 : delta * (fabs(d) - delta / 2);
}

static double elementwise_term(const LossOp *op, size_t n, double weight) {
    const Head *head = &op->head;
    const size_t width = shape_size(head->shape);
    const ClassLabel *number = head->target.classes && width == 1 ? &head->target.classes[n] : NULL;
    double term = 0;
    for (size_t j = 0; j < width; j++) {
        const double x = score(head, n, j);
        const double t =
            number ? (1.0 - number->mix) * number->label + (double)number->mix * number->other : target(head, n, j);
        double slope = 0;
        term += value_term(op, j, x, t, &slope);
        set_gradient(op, n, j, slope / (double)width, weight);
    }
    return term / (double)width;
}

void reference_loss(Device *device, const LossOp *op) {
    (void)device;
    const size_t width = shape_size(op->head.shape);
    const double weight = record_weight(op);
    for (size_t n = 0; n < op->head.batch; n++) {
        if (counts(&op->head, n)) {
            const double term =
                op->kind == LOSS_SOFTMAX ? softmax_term(op, n, weight) : elementwise_term(op, n, weight);
            add_to_tally(&op->head, term * weight, op->own_mean ? 1 : record_count(op, n));
            continue;
        }
        if (op->own_mean)
            add_to_tally(&op->head, 0, 1);
        for (size_t j = 0; op->dx && j < width; j++)
            ((float *)op->dx)[n * width + j] = 0;
    }
}

static size_t label_of(const Head *head, size_t n) {
    size_t best = 0;
    for (size_t j = 1; j < shape_size(head->shape); j++)
        if (target(head, n, j) > target(head, n, best))
            best = j;
    return best;
}

void reference_accuracy(Device *device, const AccuracyOp *op) {
    (void)device;
    const Head *head = &op->head;
    const size_t width = shape_size(head->shape);
    for (size_t n = 0; n < head->batch; n++) {
        if (!counts(head, n))
            continue;
        const size_t label = label_of(head, n);
        const double own = score(head, n, label);
        size_t beaten_by = 0;
        for (size_t j = 0; j < width; j++) {
            const double other = score(head, n, j);
            beaten_by += isnan(other) || other > own || (other == own && (op->higher_wins ? j > label : j < label));
        }
        add_to_tally(head, !isnan(own) && beaten_by < op->top_k, 1);
    }
}
