// Copies of channels, permutations and padding. What is only moved must keep its bits.
#include "device/self_test/cases.h"

void case_copy_channels(Trial *trial) {
    Shape shape;
    const size_t batch = draw_batch(trial, &shape);
    CopyChannelsOp op = {.pixels = batch * shape_pixels(shape), .count = shape.c};
    const size_t unit = one_in(trial, 2) ? 8 * draw(trial, 1, 2) : 1;
    op.x_first = unit * draw(trial, 0, 3);
    op.y_first = unit * draw(trial, 0, 3);
    op.x_channels = op.x_first + op.count + unit * draw(trial, 0, 2);
    op.y_channels = op.y_first + op.count + unit * draw(trial, 0, 2);
    describe(trial, "from %zu of %zu to %zu of %zu", op.x_first, op.x_channels, op.y_first, op.y_channels);
    op.x = put_random(trial, "x", TYPE_TENSOR, op.pixels * op.x_channels, 2);
    const size_t count = op.pixels * op.y_channels;
    op.y = put_output(trial, "y", TYPE_TENSOR, draw_values(trial, count, 0, 2), count);
    bound_of(trial, op.y)->tolerance = 0;
    trial->device->operations.copy_channels(trial->device, &op);
}

static void draw_axes(Trial *trial, PermuteOp *op) {
    op->rank = draw(trial, 1, PERMUTE_MAX_AXES);
    for (size_t i = 0; i < op->rank; i++) {
        op->sizes[i] = draw(trial, 1, op->rank > 4 ? 4 : 9);
        const size_t other = draw(trial, 0, i);
        op->order[i] = op->order[other];
        op->order[other] = i;
    }
    op->sizes[draw(trial, 0, op->rank - 1)] = draw_channels(trial);
}

static PermuteOp draw_permutation(Trial *trial) {
    Shape s;
    const size_t batch = draw_batch(trial, &s), groups = draw(trial, 2, one_in(trial, 2) ? 4 : 8);
    PermuteOp op = {0};
    switch (trial->index % 9) {
    case 0: // to planes
        return (PermuteOp){4, {batch, s.h, s.w, s.c}, .order = {0, 3, 1, 2}};
    case 1: // from planes
        return (PermuteOp){4, {batch, s.c, s.h, s.w}, .order = {0, 2, 3, 1}};
    case 2: // a shuffle of channels
        return (PermuteOp){3, {batch * shape_pixels(s), groups, s.c}, .order = {0, 2, 1}};
    case 3: // its inverse
        return (PermuteOp){3, {batch * shape_pixels(s), s.c, groups}, .order = {0, 2, 1}};
    case 4: // space to depth
        return (PermuteOp){6, {batch, divide_up(s.h, 2), 2, divide_up(s.w, 2), 2, s.c}, .order = {0, 1, 3, 2, 4, 5}};
    case 5: // no two axes stay neighbours, so kernels walk the most that there can be
        return (PermuteOp){8, {2, 3, 2, batch + 1, 2, 3, groups, 2}, .order = {7, 6, 5, 4, 3, 2, 1, 0}};
    case 6: { // matrices of several tiles, which a further axis lies between
        const size_t rows = draw(trial, 60, 140), columns = draw(trial, 60, 140);
        return (PermuteOp){4, {2, rows, 2, columns}, .order = {0, 3, 2, 1}};
    }
    default:
        draw_axes(trial, &op);
        return op;
    }
}

void case_permute(Trial *trial) {
    PermuteOp op = draw_permutation(trial);
    size_t count = 1;
    for (size_t i = 0; i < op.rank; i++) {
        count *= op.sizes[i];
        describe(trial, "axis %zu of size %zu", op.order[i], op.sizes[op.order[i]]);
    }
    op.x = put_random(trial, "x", TYPE_TENSOR, count, 2);
    op.y = put_result(trial, "y", NULL, count);
    bound_of(trial, op.y)->tolerance = 0;
    trial->device->operations.permute(trial->device, &op);
}

// Pads or crops each end of an axis, and leaves at least one pixel.
static size_t draw_padded_side(Trial *trial, PadMode mode, size_t in, int32_t *before) {
    const size_t most = mode == PAD_REFLECT ? min_size(in - 1, 5) : 5;
    const size_t first = one_in(trial, 3) ? draw(trial, 0, in - 1) : 0;
    const size_t end = one_in(trial, 3) ? draw(trial, first + 1, in) : in + draw(trial, 0, most);
    *before = first ? -(int32_t)first : (int32_t)draw(trial, 0, most);
    return first ? end - first : end + (size_t)*before;
}

static PadShape draw_pad(Trial *trial) {
    PadShape s = {.mode = (PadMode)(trial->index % 3)};
    s.batch = draw_batch(trial, &s.in);
    s.out.c = s.in.c;
    s.out.h = draw_padded_side(trial, s.mode, s.in.h, &s.top);
    s.out.w = draw_padded_side(trial, s.mode, s.in.w, &s.left);
    s.value = one_in(trial, 2) ? 0 : *draw_sixteenths(trial, 1);
    describe(trial, "to %zux%zu at %d, %d, mode %d", s.out.h, s.out.w, (int)s.top, (int)s.left, (int)s.mode);
    return s;
}

void case_pad(Trial *trial) {
    PadOp op = {.shape = draw_pad(trial)};
    op.x = put_random(trial, "x", TYPE_TENSOR, op.shape.batch * shape_size(op.shape.in), 2);
    op.y = put_result(trial, "y", NULL, op.shape.batch * shape_size(op.shape.out));
    bound_of(trial, op.y)->tolerance = 0;
    trial->device->operations.pad(trial->device, &op);
}

void case_pad_backward(Trial *trial) {
    PadBackwardOp op = {.shape = draw_pad(trial)};
    op.dy = put_random(trial, "dy", TYPE_TENSOR, op.shape.batch * shape_size(op.shape.out), 2);
    op.dx = put_result(trial, "dx", NULL, op.shape.batch * shape_size(op.shape.in));
    trial->device->operations.pad_backward(trial->device, &op);
}
