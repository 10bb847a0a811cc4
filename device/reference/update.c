// Passes over the parameter block: the optimisers, the gradient's norm and the weights' average.
#include "device/reference/reference.h"

#include <math.h>

// Updates the state of weight i for the gradient g, and returns what to take from the weight.
static double descent(const UpdateOp *op, size_t i, double g, double rate) {
    const StepState *state = op->state;
    const double m = state->momentum;
    double a = op->a[i];
    if (op->rule == UPDATE_SGD || op->rule == UPDATE_SGD_CAFFE) {
        const double pushed = op->rule == UPDATE_SGD ? g : rate * g;
        a = m * a + pushed;
        op->a[i] = (float)a;
        return (op->rule == UPDATE_SGD ? rate : 1) * (op->nesterov ? pushed + m * a : a);
    }
    const double b = (double)op->beta2 * op->b[i] + (1.0 - op->beta2) * g * g;
    op->b[i] = (float)b;
    if (op->rule == UPDATE_RMSPROP) {
        a = m * a + g / (sqrt(b) + state->epsilon);
        op->a[i] = (float)a;
        return rate * a;
    }
    a = m * a + (1 - m) * g;
    op->a[i] = (float)a;
    return rate * state->correction1 * a / (sqrt(state->correction2 * b) + state->epsilon);
}

void reference_update(Device *device, const UpdateOp *op) {
    (void)device;
    const double clip = op->squared_norm ? fmin(1, op->clip_norm / (sqrt((double)*op->squared_norm) + 1e-6)) : 1;
    for (const Segment *segment = op->segments; segment < op->segments + op->segment_count; segment++) {
        const double rate = (double)op->state->learning_rate * segment->lr_mult;
        const double decay = (double)op->weight_decay * segment->decay_mult;
        for (size_t i = segment->offset; i < segment->offset + segment->count; i++) {
            double w = op->weights[i], g = clip * op->gradients[i];
            if (op->rule == UPDATE_ADAMW)
                w *= 1 - rate * decay;
            else
                g += decay * w;
            op->weights[i] = (float)(w - descent(op, i, g, rate));
            if (op->narrow_weights)
                ((float *)op->narrow_weights)[i] = op->weights[i];
        }
    }
}

void reference_narrow(Device *device, const NarrowOp *op) {
    (void)device;
    for (size_t i = 0; i < op->count; i++)
        ((float *)op->y)[i] = op->x[i];
}

void reference_squared_norm(Device *device, const SquaredNormOp *op) {
    (void)device;
    double sum = 0;
    for (size_t i = 0; i < op->count; i++)
        sum += (double)op->x[i] * op->x[i];
    *op->result = (float)sum;
}

void reference_blend(Device *device, const BlendOp *op) {
    (void)device;
    const double share = op->state->average_weight;
    for (size_t i = 0; share != 0 && i < op->count; i++)
        op->average[i] = (float)((1 - share) * op->average[i] + share * op->weights[i]);
}
