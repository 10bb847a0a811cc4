// Pooling and local response normalisation.
#include "device/self_test/cases.h"

#include <math.h>

// With `ceiling`, the last window may overhang the padding but must start before the input ends.
static size_t pooled_side(size_t in, size_t kernel, size_t stride, size_t pad, size_t pad_end, bool ceiling) {
    const size_t out = (pad + in + pad_end - kernel + (ceiling ? stride - 1 : 0)) / stride + 1;
    return out - ((out - 1) * stride >= in + pad);
}

static void draw_window(Trial *trial, size_t *kernel, size_t *stride, size_t *pad) {
    *kernel = draw(trial, 1, 5);
    *stride = draw(trial, 1, 4);
    *pad = one_in(trial, 2) ? draw(trial, 0, *kernel - 1) : 0;
}

static PoolShape draw_pool(Trial *trial) {
    PoolShape s = {.average = one_in(trial, 3)};
    s.batch = draw_batch(trial, &s.in);
    switch (trial->index % 5) {
    case 0:
        s.kernel = s.stride = (Pair){2, 2};
        break;
    case 1:
        s.kernel = (Pair){3, 3};
        s.stride = (Pair){2, 2};
        s.pad.h = s.pad.w = draw(trial, 0, 1);
        break;
    case 2:
        s.kernel = s.stride = (Pair){s.in.h, s.in.w};
        break;
    default:
        draw_window(trial, &s.kernel.h, &s.stride.h, &s.pad.h);
        draw_window(trial, &s.kernel.w, &s.stride.w, &s.pad.w);
    }
    s.pad_end = s.pad;
    if (trial->index % 5 != 2 && one_in(trial, 2)) {
        s.pad_end.h = draw(trial, 0, s.kernel.h - 1);
        s.pad_end.w = draw(trial, 0, s.kernel.w - 1);
    }
    s.skips_padding = s.average && one_in(trial, 2);
    s.in.h += s.pad.h + s.in.h + s.pad_end.h < s.kernel.h ? s.kernel.h : 0;
    s.in.w += s.pad.w + s.in.w + s.pad_end.w < s.kernel.w ? s.kernel.w : 0;
    const bool ceiling = one_in(trial, 2);
    s.out = (Shape){s.in.c, pooled_side(s.in.h, s.kernel.h, s.stride.h, s.pad.h, s.pad_end.h, ceiling),
                    pooled_side(s.in.w, s.kernel.w, s.stride.w, s.pad.w, s.pad_end.w, ceiling)};
    describe(trial, "%s of %zux%zu to %zux%zu, kernel %zux%zu, stride %zux%zu, pad %zux%zu and %zux%zu%s",
             s.average ? "average" : "max", s.in.h, s.in.w, s.out.h, s.out.w, s.kernel.h, s.kernel.w, s.stride.h,
             s.stride.w, s.pad.h, s.pad.w, s.pad_end.h, s.pad_end.w, s.skips_padding ? ", not counted" : "");
    return s;
}

// On inputs that are sixteenths too, so that no rounding decides a winner.
static void draw_pool_prologue(Trial *trial, PoolOp *op) {
    const size_t channels = op->shape.in.c;
    op->activation = draw_activation(trial, false);
    if (one_in(trial, 2))
        op->scale = put_input(trial, "scale", TYPE_FLOAT, draw_sixteenths(trial, channels), channels);
    if (!one_in(trial, 3))
        op->shift = put_input(trial, "shift", TYPE_FLOAT, draw_sixteenths(trial, channels), channels);
    describe(trial, "with%s%s", op->scale ? " scale" : "", op->shift ? " shift" : "");
}

void case_pool(Trial *trial) {
    PoolOp op = {.shape = draw_pool(trial)};
    const PoolShape *s = &op.shape;
    const size_t inputs = s->batch * shape_size(s->in), outputs = s->batch * shape_size(s->out);
    const bool prologue = !s->average && trial->index % 2;
    // Otherwise mostly below the padding's 0.
    float *x = prologue ? draw_sixteenths(trial, inputs) : draw_values(trial, inputs, -1, 2);
    const bool ties = one_in(trial, 2);
    for (size_t i = 0; ties && i < inputs; i++)
        x[i] = floorf(x[i]);
    if (one_in(trial, 2))
        x[draw(trial, 0, inputs - 1)] = NAN;
    op.x = put_input(trial, "x", TYPE_TENSOR, x, inputs);
    op.y = put_result(trial, "y", NULL, outputs);
    if (prologue)
        draw_pool_prologue(trial, &op);
    else if (!s->average)
        bound_of(trial, op.y)->tolerance = 0;
    // Other activations have flat parts, where rounding decides the winner.
    if (!s->average && activation_is_relu_like(op.activation) && !one_in(trial, 4))
        op.winners = put_output(trial, "winners", TYPE_UINT16, NULL, outputs);
    trial->device->operations.pool(trial->device, &op);
}

// A row or column of output `out`'s window that lies inside the input.
static size_t draw_tap(Trial *trial, size_t out, size_t in, size_t kernel, size_t stride, size_t pad) {
    const size_t start = out * stride;
    return draw(trial, max_size(start, pad) - start, min_size(kernel, in + pad - start) - 1);
}

void case_pool_backward(Trial *trial) {
    PoolBackwardOp op = {.shape = draw_pool(trial)};
    const PoolShape *s = &op.shape;
    const size_t outputs = s->batch * shape_size(s->out);
    op.dy = put_random(trial, "dy", TYPE_TENSOR, outputs, 2);
    if (!s->average) {
        uint16_t *winners = host_memory(trial, outputs, sizeof *winners);
        for (size_t i = 0; i < outputs; i++) {
            const size_t oy = i / s->out.c / s->out.w % s->out.h, ox = i / s->out.c % s->out.w;
            const size_t ky = draw_tap(trial, oy, s->in.h, s->kernel.h, s->stride.h, s->pad.h);
            const size_t kx = draw_tap(trial, ox, s->in.w, s->kernel.w, s->stride.w, s->pad.w);
            winners[i] = one_in(trial, 5) ? POOL_NO_WINNER : (uint16_t)(ky * s->kernel.w + kx);
        }
        op.winners = put_input(trial, "winners", TYPE_UINT16, winners, outputs);
    }
    op.dx = put_result(trial, "dx", NULL, s->batch * shape_size(s->in));
    if (s->average && trial->index % 5 == 2)
        bound_of(trial, op.dx)->floor = 1.0 / (double)shape_pixels(s->in);
    if (trial->index % 2) {
        op.accumulate = draw_accumulate(trial);
        op.dbias = put_totals(trial, "dbias", s->in.c, s->batch * shape_pixels(s->out), op.accumulate);
        op.scratch = PUT_SCRATCH(trial, sums_scratch, s->batch, s->in);
    }
    trial->device->operations.pool_backward(trial->device, &op);
}

static LrnShape draw_lrn(Trial *trial) {
    LrnShape s = {.within = trial->index % 3 == 0 && !trial->large};
    s.batch = draw_batch(trial, &s.shape);
    s.size = one_in(trial, 2) ? 5 : 1 + 2 * draw(trial, 0, s.within ? 2 : 5);
    s.alpha = draw_real(trial, 0.1F, 1);
    s.beta = one_in(trial, 2) ? 0.75F : draw_real(trial, 0.3F, 1.2F);
    s.k = draw_real(trial, 0.7F, 2);
    describe(trial, "%s, size %zu, beta %g", s.within ? "within" : "across", s.size, s.beta);
    return s;
}

void case_lrn(Trial *trial) {
    LrnOp op = {.shape = draw_lrn(trial)};
    const size_t count = op.shape.batch * shape_size(op.shape.shape);
    op.x = put_random(trial, "x", TYPE_TENSOR, count, 3);
    op.y = put_result(trial, "y", NULL, count);
    op.scratch = PUT_SCRATCH(trial, lrn_scratch, op.shape.batch, op.shape.shape);
    trial->device->operations.lrn(trial->device, &op);
}

void case_lrn_backward(Trial *trial) {
    LrnBackwardOp op = {.shape = draw_lrn(trial)};
    const size_t count = op.shape.batch * shape_size(op.shape.shape);
    op.x = put_random(trial, "x", TYPE_TENSOR, count, 3);
    op.dy = put_random(trial, "dy", TYPE_TENSOR, count, 2);
    op.dx = put_result(trial, "dx", NULL, count);
    op.scratch = PUT_SCRATCH(trial, lrn_scratch, op.shape.batch, op.shape.shape);
    trial->device->operations.lrn_backward(trial->device, &op);
}
