// Group norm, and with it instance norm and layer norm.
#include "device/reference/reference.h"

#include <math.h>

static size_t set_size(const GroupNormShape *s) {
    return s->batch * shape_size(s->shape) / group_norm_sets(s);
}

// The index of a set's j-th element.
static size_t member(const GroupNormShape *s, size_t set, size_t j) {
    const size_t run = s->shape.c / s->groups;
    return set / s->groups * s->groups * set_size(s) + j / run * s->shape.c + set % s->groups * run + j % run;
}

void reference_group_norm(Device *device, const GroupNormOp *op) {
    (void)device;
    const GroupNormShape *s = &op->shape;
    const size_t size = set_size(s);
    const float *x = op->x;
    float *y = op->y;
    for (size_t set = 0; set < group_norm_sets(s); set++) {
        double sum = 0, squares = 0;
        for (size_t j = 0; j < size; j++)
            sum += x[member(s, set, j)];
        const double mean = sum / (double)size;
        for (size_t j = 0; j < size; j++)
            squares += pow(x[member(s, set, j)] - mean, 2);
        const double inverse_deviation = 1 / sqrt(squares / (double)size + s->epsilon);
        op->statistics[2 * set] = (float)mean;
        op->statistics[2 * set + 1] = (float)inverse_deviation;
        for (size_t j = 0; j < size; j++) {
            const size_t i = member(s, set, j), c = i % s->shape.c;
            y[i] = (float)((x[i] - mean) * inverse_deviation * (op->gamma ? op->gamma[c] : 1) +
                           (op->beta ? op->beta[c] : 0));
        }
    }
}

// u in the formula.
static double normalised(const GroupNormBackwardOp *op, size_t i) {
    const GroupNormShape *s = &op->shape;
    const size_t set = i / (s->groups * set_size(s)) * s->groups + i % s->shape.c / (s->shape.c / s->groups);
    return ((double)((const float *)op->x)[i] - op->statistics[2 * set]) * op->statistics[2 * set + 1];
}

// g in the formula.
static double scaled_gradient(const GroupNormBackwardOp *op, size_t i) {
    return (double)((const float *)op->dy)[i] * (op->gamma ? op->gamma[i % op->shape.shape.c] : 1);
}

static void set_gradient(const GroupNormBackwardOp *op, size_t set) {
    const size_t size = set_size(&op->shape);
    double mean_g = 0, mean_gu = 0;
    for (size_t j = 0; j < size; j++) {
        const size_t i = member(&op->shape, set, j);
        mean_g += scaled_gradient(op, i) / (double)size;
        mean_gu += scaled_gradient(op, i) * normalised(op, i) / (double)size;
    }
    for (size_t j = 0; j < size; j++) {
        const size_t i = member(&op->shape, set, j);
        ((float *)op->dx)[i] =
            (float)(op->statistics[2 * set + 1] * (scaled_gradient(op, i) - mean_g - normalised(op, i) * mean_gu));
    }
}

void reference_group_norm_backward(Device *device, const GroupNormBackwardOp *op) {
    (void)device;
    const GroupNormShape *s = &op->shape;
    const float *dy = op->dy;
    for (size_t c = 0; c < s->shape.c; c++) {
        double dgamma = 0, dbeta = 0;
        for (size_t i = c; i < s->batch * shape_size(s->shape); i += s->shape.c) {
            dgamma += dy[i] * normalised(op, i);
            dbeta += dy[i];
        }
        if (op->dgamma)
            op->dgamma[c] = (float)(dgamma + (op->accumulate ? op->dgamma[c] : 0));
        if (op->dbeta)
            op->dbeta[c] = (float)(dbeta + (op->accumulate ? op->dbeta[c] : 0));
    }
    for (size_t set = 0; op->dx && set < group_norm_sets(s); set++)
        set_gradient(op, set);
}
