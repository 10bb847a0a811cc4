// Sums, products and maxima of two tensors that broadcast, and scales by channel.
#include "device/self_test/cases.h"

#include <math.h>

enum { SIDE_C = 1, SIDE_H = 2, SIDE_W = 4, ALL_SIDES = 7, BROADCASTS = 7 };

static Shape keep_sides(Shape shape, size_t sides) {
    return (Shape){sides & SIDE_C ? shape.c : 1, sides & SIDE_H ? shape.h : 1, sides & SIDE_W ? shape.w : 1};
}

// The first 21 cases pair each broadcast with each kind, and the first three already have all kinds.
static CombineShape draw_combine(Trial *trial) {
    static const char *const names[] = {"sum", "product", "max"};
    size_t sides[BROADCASTS][2] = {{ALL_SIDES, SIDE_C},
                                   {ALL_SIDES, ALL_SIDES},
                                   {ALL_SIDES, SIDE_H | SIDE_W},
                                   {ALL_SIDES, 0},
                                   {SIDE_C | SIDE_H, SIDE_C | SIDE_W},
                                   {ALL_SIDES}};
    sides[BROADCASTS - 2][1] = draw(trial, 0, ALL_SIDES);
    sides[BROADCASTS - 1][0] = draw(trial, 0, ALL_SIDES);
    sides[BROADCASTS - 1][1] = draw(trial, 0, ALL_SIDES);
    CombineShape s = {.kind = (CombineKind)(trial->index % LENGTH(names)), .a_factor = 1, .b_factor = 1};
    s.batch = draw_batch(trial, &s.out);
    const bool swapped = one_in(trial, 2);
    s.a = keep_sides(s.out, sides[trial->index % BROADCASTS][swapped]);
    s.b = keep_sides(s.out, sides[trial->index % BROADCASTS][!swapped]);
    if (one_in(trial, 2)) {
        s.a_factor = draw_real(trial, -2, 2);
        s.b_factor = draw_real(trial, -2, 2);
    }
    describe(trial, "%s of %zux%zux%zu and %zux%zux%zu", names[s.kind], s.a.c, s.a.h, s.a.w, s.b.c, s.b.h, s.b.w);
    return s;
}

// A maximum meets ties and NaNs.
static const void *put_operand(Trial *trial, const char *name, const CombineShape *s, Shape shape) {
    const size_t count = s->batch * shape_size(shape);
    float *values = draw_values(trial, count, 0, 2);
    for (size_t i = 0; s->kind == COMBINE_MAX && i < count; i++)
        values[i] = one_in(trial, 16) ? NAN : roundf(2 * values[i]) / 2;
    return put_input(trial, name, TYPE_TENSOR, values, count);
}

void case_combine(Trial *trial) {
    CombineOp op = {.shape = draw_combine(trial)};
    const CombineShape *s = &op.shape;
    op.a = put_operand(trial, "a", s, s->a);
    op.b = shape_equal(s->a, s->b) && one_in(trial, 5) ? op.a : put_operand(trial, "b", s, s->b);
    const void *const aliases[] = {NULL, shape_equal(s->a, s->out) ? op.a : NULL,
                                   shape_equal(s->b, s->out) ? op.b : NULL};
    op.y = put_result(trial, "y", aliases[draw(trial, 0, 2)], s->batch * shape_size(s->out));
    trial->device->operations.combine(trial->device, &op);
}

static void *put_operand_gradient(Trial *trial, const char *name, const CombineBackwardOp *op, Shape shape) {
    const bool in_place = shape_equal(shape, op->shape.out) && op->da != op->dy && one_in(trial, 2);
    void *gradient = put_result(trial, name, in_place ? op->dy : NULL, op->shape.batch * shape_size(shape));
    bound_of(trial, gradient)->floor = sqrt((double)shape_size(op->shape.out) / (double)shape_size(shape));
    return gradient;
}

void case_combine_backward(Trial *trial) {
    CombineBackwardOp op = {.shape = draw_combine(trial)};
    const CombineShape *s = &op.shape;
    const size_t left_out = draw(trial, 0, 5);
    const bool wants_a = left_out != 0, wants_b = left_out != 1;
    describe(trial, "for%s%s", wants_a ? " a" : "", wants_b ? " b" : "");
    if (s->kind == COMBINE_MAX || (s->kind == COMBINE_PRODUCT && wants_b))
        op.a = put_operand(trial, "a", s, s->a);
    if (s->kind == COMBINE_MAX || (s->kind == COMBINE_PRODUCT && wants_a))
        op.b = put_operand(trial, "b", s, s->b);
    op.dy = put_random(trial, "dy", TYPE_TENSOR, s->batch * shape_size(s->out), 2);
    op.da = wants_a ? put_operand_gradient(trial, "da", &op, s->a) : NULL;
    op.db = wants_b ? put_operand_gradient(trial, "db", &op, s->b) : NULL;
    op.scratch = PUT_SCRATCH(trial, record_sums_scratch, s->batch, s->out);
    trial->device->operations.combine_backward(trial->device, &op);
}

static ScaleShape draw_scale(Trial *trial) {
    ScaleShape s = {.negative_only = trial->index % 3 == 1, .shared = one_in(trial, 3)};
    s.batch = draw_batch(trial, &s.shape);
    describe(trial, "%s%s", s.shared ? "shared " : "", s.negative_only ? "PReLU" : "scale");
    return s;
}

static size_t weight_count(const ScaleShape *s) {
    return s->shared ? 1 : s->shape.c;
}

static const float *put_weight(Trial *trial, const ScaleShape *s) {
    return one_in(trial, 5) ? NULL : put_parameters(trial, "weight", weight_count(s), 2);
}

// Some are 0, where PReLU has its kink.
static float *draw_scale_input(Trial *trial, size_t count) {
    float *x = draw_values(trial, count, 0, 2);
    for (size_t i = 0; i < count; i += 3)
        x[i] = roundf(x[i]);
    return x;
}

void case_scale(Trial *trial) {
    ScaleOp op = {.shape = draw_scale(trial)};
    const size_t count = op.shape.batch * shape_size(op.shape.shape);
    float *x = draw_scale_input(trial, count);
    if (one_in(trial, 2))
        x[draw(trial, 0, count - 1)] = NAN;
    op.x = put_input(trial, "x", TYPE_TENSOR, x, count);
    op.weight = put_weight(trial, &op.shape);
    if (!op.shape.negative_only && !one_in(trial, 3))
        op.bias = put_parameters(trial, "bias", weight_count(&op.shape), 2);
    op.y = put_result(trial, "y", one_in(trial, 2) ? op.x : NULL, count);
    trial->device->operations.scale(trial->device, &op);
}

void case_scale_backward(Trial *trial) {
    ScaleBackwardOp op = {.shape = draw_scale(trial)};
    const ScaleShape *s = &op.shape;
    const size_t count = s->batch * shape_size(s->shape), weights = weight_count(s);
    op.accumulate = draw_accumulate(trial);
    op.weight = put_weight(trial, s);
    if (!one_in(trial, 4))
        op.dweight = put_totals(trial, "dweight", weights, count / weights, op.accumulate);
    if (!s->negative_only && !one_in(trial, 3))
        op.dbias = put_totals(trial, "dbias", weights, count / weights, op.accumulate);
    if (op.dweight || s->negative_only)
        op.x = put_input(trial, "x", TYPE_TENSOR, draw_scale_input(trial, count), count);
    op.dy = put_random(trial, "dy", TYPE_TENSOR, count, 2);
    if (!one_in(trial, 4))
        op.dx = put_result(trial, "dx", one_in(trial, 2) ? op.dy : NULL, count);
    op.scratch = PUT_SCRATCH(trial, sums_scratch, s->batch, s->shape);
    trial->device->operations.scale_backward(trial->device, &op);
}
