// Softmax, the losses and accuracy.
#include "device/self_test/cases.h"

#include <math.h>

// Scores, which at times lie where exp overflows unless the largest is taken off first.
static float *draw_scores(Trial *trial, size_t count) {
    return draw_values(trial, count, one_in(trial, 4) ? 100 : 0, 4);
}

void case_softmax(Trial *trial) {
    Shape shape;
    const size_t batch = draw_batch(trial, &shape), count = batch * shape_size(shape);
    SoftmaxOp op = {.pixels = count / shape.c, .channels = shape.c};
    op.x = put_input(trial, "x", TYPE_TENSOR, draw_scores(trial, count), count);
    op.y = put_result(trial, "y", NULL, count);
    bound_of(trial, op.y)->floor = 0;
    trial->device->operations.softmax(trial->device, &op);
}

void case_softmax_backward(Trial *trial) {
    Shape shape;
    const size_t batch = draw_batch(trial, &shape), count = batch * shape_size(shape);
    SoftmaxBackwardOp op = {.pixels = count / shape.c, .channels = shape.c};
    const float share = 1 / (float)shape.c;
    op.y = put_input(trial, "y", TYPE_TENSOR, draw_values(trial, count, share, share), count);
    op.dy = put_random(trial, "dy", TYPE_TENSOR, count, 2);
    op.dx = put_result(trial, "dx", one_in(trial, 2) ? op.dy : NULL, count);
    bound_of(trial, op.dx)->floor = share;
    trial->device->operations.softmax_backward(trial->device, &op);
}

static void draw_head_shape(Trial *trial, Head *head) {
    head->batch = trial->large ? draw(trial, 100, 300) : draw(trial, 1, 20);
    head->first = draw(trial, 0, 3);
    head->shape = (Shape){one_in(trial, 5) ? 1 : draw_channels(trial), 1, 1};
    if (one_in(trial, 3)) {
        head->shape.h = draw(trial, 1, 4);
        head->shape.w = draw(trial, 1, 4);
    } else if (trial->large) {
        head->shape.c = draw(trial, 300, 1100);
    }
    describe(trial, "batch %zu from %zu of %zux%zux%zu", head->batch, head->first, head->shape.c, head->shape.h,
             head->shape.w);
}

static void draw_classes(Trial *trial, Head *head, size_t classes) {
    head->ignores = one_in(trial, 2);
    head->ignore_label = one_in(trial, 2) ? -1 : (int32_t)draw(trial, 0, classes - 1);
    const bool mixes = one_in(trial, 2);
    describe(trial, "classes, ignores %d, label %d, mixes %d", head->ignores, (int)head->ignore_label, mixes);
    const size_t records = head->first + head->batch;
    ClassLabel *labels = host_memory(trial, records, sizeof *labels);
    for (size_t n = head->first; n < records; n++) {
        labels[n].label = head->ignores && one_in(trial, 4) ? head->ignore_label : (int32_t)draw(trial, 0, classes - 1);
        labels[n].other = mixes ? (int32_t)draw(trial, 0, classes - 1) : labels[n].label;
        labels[n].mix = mixes ? (float)draw(trial, 0, 8) / 8 : 0;
    }
    head->target.classes = put_input(trial, "classes", TYPE_BYTE, labels, records * sizeof *labels);
    head->target.classes += head->first;
}

// All of a head but its shape. Targets that are not classes are spread over [0, 2·mean].
static void draw_head(Trial *trial, Head *head, const float *x, size_t classes, float mean, StepState *state) {
    const size_t width = shape_size(head->shape), records = head->first + head->batch;
    head->x = put_input(trial, "x", TYPE_TENSOR, x, head->batch * width);
    const size_t kind = draw(trial, 0, 3);
    if (kind == 0) {
        describe(trial, "values");
        const size_t count = records * width;
        head->target.values = put_input(trial, "values", TYPE_FLOAT, draw_values(trial, count, mean, mean), count);
        head->target.values += head->first * width;
    } else if (kind == 1) {
        describe(trial, "tensor");
        const size_t count = head->batch * width;
        head->target.tensor = put_input(trial, "tensor", TYPE_TENSOR, draw_values(trial, count, mean, mean), count);
    } else {
        draw_classes(trial, head, classes);
    }
    head->state = put_state(trial, records, state);
    describe(trial, "valid %u", (unsigned)state->valid);
    const Tally earlier = {.sum = 2.5, .count = 3, .first_bad_step = one_in(trial, 5) ? 7 : 0};
    head->tally = put_output(trial, "tally", TYPE_TALLY, &earlier, 1);
    head->scratch = PUT_SCRATCH(trial, head_scratch, head->batch, head->shape);
}

void case_loss(Trial *trial) {
    static const char *const names[] = {"softmax", "mse", "sigmoid", "l1", "huber"};
    LossOp op = {.kind = trial->index % LENGTH(names), .index = draw(trial, 0, MAX_HEADS - 1)};
    draw_head_shape(trial, &op.head);
    const size_t width = shape_size(op.head.shape), count = op.head.batch * width;
    const bool softmax = op.kind == LOSS_SOFTMAX, diverged = one_in(trial, 6);
    op.smoothing = softmax && one_in(trial, 2) ? draw_real(trial, 0.05F, 0.3F) : 0;
    op.delta = draw_real(trial, 0.2F, 2);
    op.own_mean = trial->index % 2 == 1;
    describe(trial, "%s, smoothing %g, own mean %d", names[op.kind], op.smoothing, op.own_mean);
    float *x = draw_scores(trial, count);
    if (diverged)
        x[draw(trial, 0, count - 1)] = NAN;
    StepState state;
    draw_head(trial, &op.head, x, softmax ? width : max_size(width, 2), softmax ? 1 / (float)width : 0.5F, &state);
    if ((softmax || op.kind == LOSS_SIGMOID) && trial->index % 3 != 1) {
        describe(trial, "class weights");
        op.class_weights = put_input(trial, "class_weights", TYPE_FLOAT, draw_values(trial, width, 1, 0.9F), width);
    }
    if (!diverged && !one_in(trial, 5)) {
        op.dx = put_result(trial, "dx", NULL, count);
        bound_of(trial, op.dx)->floor = state.loss_scales[op.index] / (softmax ? 1 : (double)width);
    }
    trial->device->operations.loss(trial->device, &op);
}

void case_accuracy(Trial *trial) {
    AccuracyOp op = {0};
    draw_head_shape(trial, &op.head);
    const size_t width = shape_size(op.head.shape), count = op.head.batch * width;
    op.top_k = one_in(trial, 2) ? 1 : draw(trial, 1, width);
    float *x = draw_values(trial, count, 0, 3);
    const bool ties = one_in(trial, 2);
    for (size_t i = 0; ties && i < count; i++)
        x[i] = floorf(x[i]);
    op.higher_wins = trial->index % 2 == 1;
    describe(trial, "top %zu, ties %d, higher wins %d", op.top_k, ties, op.higher_wins);
    if (one_in(trial, 2)) {
        for (size_t i = draw(trial, 0, op.head.batch); i > 0; i--)
            x[draw(trial, 0, count - 1)] = NAN;
    }
    StepState state;
    draw_head(trial, &op.head, x, width, 0.5F, &state);
    bound_of(trial, op.head.tally)->tolerance = 0;
    trial->device->operations.accuracy(trial->device, &op);
}
