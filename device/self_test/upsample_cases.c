// Resizing: by whole factors, by other ratios, from a single pixel, and down.
#include "device/self_test/cases.h"

static size_t draw_side(Trial *trial, size_t in) {
    switch (trial->index / 3 % 3) {
    case 0:
        return in * (in > 12 || one_in(trial, 2) ? 2 : draw(trial, 1, 4));
    case 1:
        return draw(trial, in, 2 * in + 7);
    default:
        return draw(trial, 1, in + 2);
    }
}

static UpsampleShape draw_upsample(Trial *trial) {
    UpsampleShape s = {.batch = draw(trial, 1, 3), .mode = (UpsampleMode)(trial->index % 3)};
    s.in.c = s.out.c = one_in(trial, 2) ? draw(trial, 1, 10) : draw_channels(trial);
    const bool single = !trial->large && one_in(trial, 6);
    s.in.h = single ? 1 : trial->large ? draw(trial, 10, 16) : draw(trial, 1, 6);
    s.in.w = single ? 1 : trial->large ? 1000 / (s.in.c + 2) + draw(trial, 0, 9) : draw(trial, 1, 9);
    if (single && one_in(trial, 2)) // more channels than the CPU takes at once
        s.in.c = s.out.c = draw(trial, 2049, 2100);
    s.out.h = draw_side(trial, s.in.h);
    s.out.w = draw_side(trial, s.in.w);
    describe(trial, "batch %zu of %zux%zux%zu to %zux%zu, mode %d", s.batch, s.in.c, s.in.h, s.in.w, s.out.h, s.out.w,
             (int)s.mode);
    return s;
}

void case_upsample(Trial *trial) {
    UpsampleOp op = {.shape = draw_upsample(trial)};
    op.x = put_random(trial, "x", TYPE_TENSOR, op.shape.batch * shape_size(op.shape.in), 2);
    op.y = put_result(trial, "y", NULL, op.shape.batch * shape_size(op.shape.out));
    if (op.shape.mode == UPSAMPLE_NEAREST)
        bound_of(trial, op.y)->tolerance = 0;
    trial->device->operations.upsample(trial->device, &op);
}

void case_upsample_backward(Trial *trial) {
    UpsampleBackwardOp op = {.shape = draw_upsample(trial)};
    op.dy = put_random(trial, "dy", TYPE_TENSOR, op.shape.batch * shape_size(op.shape.out), 2);
    op.dx = put_result(trial, "dx", NULL, op.shape.batch * shape_size(op.shape.in));
    trial->device->operations.upsample_backward(trial->device, &op);
}
