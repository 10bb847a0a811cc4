// Operations that only move values: copies of channels, permutations and padding.
#include "device/reference/places.h"
#include "device/reference/reference.h"

#include <string.h>

void reference_copy_channels(Device *device, const CopyChannelsOp *op) {
    (void)device;
    const float *x = op->x;
    float *y = op->y;
    for (size_t pixel = 0; pixel < op->pixels; pixel++)
        for (size_t i = 0; i < op->count; i++)
            y[pixel * op->y_channels + op->y_first + i] = x[pixel * op->x_channels + op->x_first + i];
}

void reference_permute(Device *device, const PermuteOp *op) {
    (void)device;
    size_t steps[PERMUTE_MAX_AXES], count = 1;
    for (size_t axis = op->rank; axis-- > 0; count *= op->sizes[axis])
        steps[axis] = count;
    for (size_t i = 0; i < count; i++) {
        size_t source = 0;
        for (size_t axis = op->rank, rest = i; axis-- > 0; rest /= op->sizes[op->order[axis]])
            source += rest % op->sizes[op->order[axis]] * steps[op->order[axis]];
        ((float *)op->y)[i] = ((const float *)op->x)[source];
    }
}

// Along one axis. For constant padding it may lie outside.
static size_t padded_source(PadMode mode, size_t out, int32_t offset, size_t size) {
    const ptrdiff_t at = (ptrdiff_t)out - offset, last = (ptrdiff_t)size - 1;
    if (mode == PAD_REFLECT)
        return (size_t)(at < 0 ? -at : at > last ? 2 * last - at : at);
    if (mode == PAD_EDGE)
        return (size_t)(at < 0 ? 0 : at > last ? last : at);
    return (size_t)at;
}

static Place pad_source(const PadShape *s, size_t index) {
    const Place out = place_of(s->out, index);
    return (Place){out.n, padded_source(s->mode, out.y, s->top, s->in.h),
                   padded_source(s->mode, out.x, s->left, s->in.w), out.c};
}

void reference_pad(Device *device, const PadOp *op) {
    (void)device;
    const PadShape *s = &op->shape;
    for (size_t i = 0; i < s->batch * shape_size(s->out); i++) {
        const Place in = pad_source(s, i);
        ((float *)op->y)[i] = is_inside(s->in, in) ? ((const float *)op->x)[index_of(s->in, in)] : s->value;
    }
}

void reference_pad_backward(Device *device, const PadBackwardOp *op) {
    (void)device;
    const PadShape *s = &op->shape;
    float *dx = op->dx;
    memset(dx, 0, s->batch * shape_size(s->in) * sizeof *dx);
    for (size_t i = 0; i < s->batch * shape_size(s->out); i++) {
        const Place in = pad_source(s, i);
        if (is_inside(s->in, in))
            dx[index_of(s->in, in)] += ((const float *)op->dy)[i];
    }
}
