// Resizing, and its gradient.
#include "device/reference/places.h"
#include "device/reference/reference.h"

#include <math.h>

// Along one axis: where an output lies among the inputs.
static double position(UpsampleMode mode, size_t output, size_t in, size_t out) {
    const size_t nearest = output * in / out;
    if (mode == UPSAMPLE_NEAREST)
        return (double)nearest;
    if (mode == UPSAMPLE_CORNERS)
        return out > 1 ? (double)(output * (in - 1)) / (double)(out - 1) : 0;
    return fmin(fmax(((double)output + 0.5) * (double)in / (double)out - 0.5, 0), (double)(in - 1));
}

static double weight(double position, size_t input) {
    return fmax(1 - fabs(position - (double)input), 0);
}

void reference_upsample(Device *device, const UpsampleOp *op) {
    (void)device;
    const UpsampleShape *s = &op->shape;
    for (size_t i = 0; i < s->batch * shape_size(s->out); i++) {
        const Place out = place_of(s->out, i);
        const double y = position(s->mode, out.y, s->in.h, s->out.h), x = position(s->mode, out.x, s->in.w, s->out.w);
        double sum = 0;
        for (size_t row = (size_t)y; row <= (size_t)ceil(y); row++)
            for (size_t column = (size_t)x; column <= (size_t)ceil(x); column++)
                sum += weight(y, row) * weight(x, column) *
                       ((const float *)op->x)[index_of(s->in, (Place){out.n, row, column, out.c})];
        ((float *)op->y)[i] = (float)sum;
    }
}

// The first output that lies beyond input - 1. Positions never decrease.
static size_t first_near(UpsampleMode mode, size_t input, size_t in, size_t out) {
    size_t output = 0;
    while (output < out && position(mode, output, in, out) <= (double)input - 1)
        output++;
    return output;
}

void reference_upsample_backward(Device *device, const UpsampleBackwardOp *op) {
    (void)device;
    const UpsampleShape *s = &op->shape;
    for (size_t i = 0; i < s->batch * shape_size(s->in); i += s->in.c) {
        const Place in = place_of(s->in, i);
        const size_t top = first_near(s->mode, in.y, s->in.h, s->out.h);
        const size_t bottom = first_near(s->mode, in.y + 2, s->in.h, s->out.h);
        const size_t left = first_near(s->mode, in.x, s->in.w, s->out.w);
        const size_t right = first_near(s->mode, in.x + 2, s->in.w, s->out.w);
        for (size_t c = 0; c < s->in.c; c++) {
            double sum = 0;
            for (size_t row = top; row < bottom; row++)
                for (size_t column = left; column < right; column++)
                    sum += weight(position(s->mode, row, s->in.h, s->out.h), in.y) *
                           weight(position(s->mode, column, s->in.w, s->out.w), in.x) *
                           ((const float *)op->dy)[index_of(s->out, (Place){in.n, row, column, c})];
            ((float *)op->dx)[i + c] = (float)sum;
        }
    }
}
