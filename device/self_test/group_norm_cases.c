// Group norm, instance norm and layer norm.
#include "device/self_test/cases.h"

#include <float.h>

enum { FAR_MEAN = 100 }; // ruins a variance taken from plain sums

static GroupNormShape draw_group_norm(Trial *trial) {
    GroupNormShape s = {.groups = 1, .per_pixel = trial->index % 3 == 0, .epsilon = draw_real(trial, 0.01F, 0.1F)};
    Shape shape;
    s.batch = draw_batch(trial, &shape);
    if (s.per_pixel && !trial->large && one_in(trial, 3)) {
        shape.c *= draw(trial, 2, 40);
    } else if (trial->index % 3 == 1) {
        s.groups = draw(trial, 1, 8);
        shape.c = one_in(trial, 2) ? round_up(shape.c, s.groups) : s.groups << draw(trial, 1, 5);
    } else if (trial->index % 3 == 2) {
        s.groups = one_in(trial, 3) ? 1 : shape.c;
    }
    if (trial->large && trial->index % 3 == 1) { // a GPU then takes two levels to sum each record
        s.batch = 2;
        shape.h = shape.w = 48;
    }
    s.shape = shape;
    describe(trial, "as %zu of %zux%zux%zu in %zu groups%s", s.batch, shape.c, shape.h, shape.w, s.groups,
             s.per_pixel ? " per pixel" : "");
    return s;
}

static float draw_mean(Trial *trial) {
    const bool far = one_in(trial, 3);
    describe(trial, far ? "far from 0" : "near 0");
    return far ? FAR_MEAN : 0;
}

static const float *put_affine(Trial *trial, const char *name, size_t channels) {
    return one_in(trial, 4) ? NULL : put_parameters(trial, name, channels, 1);
}

void case_group_norm(Trial *trial) {
    GroupNormOp op = {.shape = draw_group_norm(trial)};
    const GroupNormShape *s = &op.shape;
    const size_t count = s->batch * shape_size(s->shape), sets = group_norm_sets(s);
    const float mean = draw_mean(trial);
    op.x = put_input(trial, "x", TYPE_TENSOR, draw_values(trial, count, mean, 2), count);
    op.gamma = put_affine(trial, "gamma", s->shape.c);
    op.beta = put_affine(trial, "beta", s->shape.c);
    op.statistics = put_output(trial, "statistics", TYPE_FLOAT, NULL, 2 * sets);
    bound_of(trial, op.statistics)->rows = 2 * sets;
    op.y = put_result(trial, "y", one_in(trial, 2) ? op.x : NULL, count);
    // The mean is rounded to a float, and a small set's inverse deviation may be 10.
    bound_of(trial, op.y)->tolerance += 10 * mean * FLT_EPSILON / 2;
    op.scratch = PUT_SCRATCH(trial, record_sums_scratch, s->batch, s->shape);
    trial->device->operations.group_norm(trial->device, &op);
}

void case_group_norm_backward(Trial *trial) {
    GroupNormBackwardOp op = {.shape = draw_group_norm(trial)};
    const GroupNormShape *s = &op.shape;
    const size_t channels = s->shape.c, count = s->batch * shape_size(s->shape), sets = group_norm_sets(s);
    const float mean = draw_mean(trial);
    float *statistics = draw_values(trial, 2 * sets, 1, 0.4F);
    for (size_t set = 0; set < sets; set++)
        statistics[2 * set] += mean - 1;
    op.statistics = put_input(trial, "statistics", TYPE_FLOAT, statistics, 2 * sets);
    op.x = put_input(trial, "x", TYPE_TENSOR, draw_values(trial, count, mean, 2), count);
    op.dy = put_random(trial, "dy", TYPE_TENSOR, count, 2);
    op.gamma = put_affine(trial, "gamma", channels);
    op.accumulate = draw_accumulate(trial);
    if (!one_in(trial, 4))
        op.dgamma = put_totals(trial, "dgamma", channels, count / channels, op.accumulate);
    if (!one_in(trial, 4))
        op.dbeta = put_totals(trial, "dbeta", channels, count / channels, op.accumulate);
    if (!one_in(trial, 5))
        op.dx = put_result(trial, "dx", one_in(trial, 2) ? op.dy : NULL, count);
    op.scratch = PUT_SCRATCH(trial, record_sums_scratch, s->batch, s->shape);
    trial->device->operations.group_norm_backward(trial->device, &op);
}
