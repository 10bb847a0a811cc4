// The losses and metrics of masks.
#include "device/self_test/cases.h"

#include <math.h>

// Large images have few channels, and many channels come in small images.
static size_t draw_shape(Trial *trial, PixelHead *head, size_t fewest, size_t most) {
    head->batch = draw(trial, 1, 4);
    head->first = draw(trial, 0, 3);
    const size_t channels = trial->large || !one_in(trial, 3) ? draw(trial, 1, 5) : draw(trial, 6, most);
    const size_t side = trial->large ? 70 : channels > 20 ? 7 : 9;
    head->shape.c = max_size(channels, fewest);
    head->shape.h = draw(trial, trial->large ? 40 : channels > 5 ? side - 2 : 1, side);
    head->shape.w = draw(trial, trial->large ? 40 : 1, side);
    if (!trial->large && trial->index % 9 == 4) // more channels than a GPU's block has threads
        head->shape = (Shape){draw(trial, 257, 270), 1, 2};
    describe(trial, "batch %zu from %zu of %zux%zux%zu", head->batch, head->first, head->shape.c, head->shape.h,
             head->shape.w);
    return head->batch * shape_size(head->shape);
}

// With ignored labels, padding and labels that are no class, and at times a record that has nothing else.
static void draw_mask(Trial *trial, PixelHead *head) {
    const size_t classes = max_size(head->shape.c, 2), pixels = shape_pixels(head->shape);
    head->ignores = one_in(trial, 2);
    head->ignore_label = one_in(trial, 2) ? 255 : (int32_t)draw(trial, 0, classes - 1);
    const MaskLabel others[] = {MASK_PADDING, head->ignore_label, (MaskLabel)classes, -1, INT32_MAX};
    const size_t empty = draw(trial, 0, 3 * head->batch), skipped = head->first * pixels;
    describe(trial, "ignores %d, label %d, empty record %zu", head->ignores, (int)head->ignore_label, empty);
    const size_t count = skipped + head->batch * pixels;
    MaskLabel *mask = host_memory(trial, count, sizeof *mask);
    for (size_t i = 0; i < head->batch * pixels; i++)
        mask[skipped + i] = i / pixels == empty ? MASK_PADDING
                            : one_in(trial, 5)  ? others[draw(trial, 0, LENGTH(others) - 1)]
                                                : (MaskLabel)draw(trial, 0, classes - 1);
    head->mask = put_input(trial, "mask", TYPE_BYTE, mask, count * sizeof *mask);
    head->mask += skipped;
}

// All of a head but its shape.
static void draw_head(Trial *trial, PixelHead *head, const float *x, StepState *state) {
    head->x = put_input(trial, "x", TYPE_TENSOR, x, head->batch * shape_size(head->shape));
    draw_mask(trial, head);
    head->state = put_state(trial, head->first + head->batch, state);
    describe(trial, "valid %u", (unsigned)state->valid);
    const Tally earlier = {.sum = 2.5, .count = 3, .first_bad_step = one_in(trial, 5) ? 7 : 0};
    head->tally = put_output(trial, "tally", TYPE_TALLY, &earlier, 1);
    head->scratch = PUT_SCRATCH(trial, pixel_head_scratch, head->batch, head->shape);
}

// The same for a loss, whose scores at times lie where exp overflows, or hold a NaN. Returns dx, which may be NULL.
static void *draw_loss(Trial *trial, PixelHead *head, size_t index, double typical_gradient) {
    const size_t count = head->batch * shape_size(head->shape);
    float *x = draw_values(trial, count, one_in(trial, 4) ? 100 : 0, 4);
    const bool diverged = one_in(trial, 6);
    if (diverged)
        x[draw(trial, 0, count - 1)] = NAN;
    StepState state;
    draw_head(trial, head, x, &state);
    if (diverged || one_in(trial, 5))
        return NULL;
    void *dx = put_result(trial, "dx", NULL, count);
    bound_of(trial, dx)->floor = state.loss_scales[index] * typical_gradient;
    return dx;
}

void case_pixel_loss(Trial *trial) {
    const bool softmax = trial->index % 3 != 2;
    PixelLossOp op = {.kind = softmax ? LOSS_SOFTMAX : LOSS_SIGMOID, .index = draw(trial, 0, MAX_HEADS - 1)};
    draw_shape(trial, &op.head, softmax ? 2 : 1, one_in(trial, 3) ? 160 : 24);
    const size_t channels = op.head.shape.c;
    op.smoothing = softmax && one_in(trial, 2) ? draw_real(trial, 0.05F, 0.3F) : 0;
    op.own_mean = trial->index / 3 % 3 == 1;
    op.counts_records = trial->index / 3 % 3 == 2;
    const bool weighted = one_in(trial, 2);
    describe(trial, "%s, smoothing %g, own mean %d, counts records %d, class weights %d",
             softmax ? "softmax" : "sigmoid", op.smoothing, op.own_mean, op.counts_records, weighted);
    if (weighted)
        op.class_weights =
            put_input(trial, "class_weights", TYPE_FLOAT, draw_values(trial, channels, 1, 0.9F), channels);
    op.dx = draw_loss(trial, &op.head, op.index, softmax ? 1 : 1 / (double)channels);
    trial->device->operations.pixel_loss(trial->device, &op);
}

void case_pixel_accuracy(Trial *trial) {
    PixelAccuracyOp op = {.higher_wins = trial->index % 3 == 1};
    const size_t count = draw_shape(trial, &op.head, 1, 160);
    op.top_k = one_in(trial, 2) ? 1 : draw(trial, 1, op.head.shape.c);
    op.threshold = one_in(trial, 2) ? 0 : 0.5F;
    float *x = draw_values(trial, count, 0, 3);
    const bool ties = one_in(trial, 2);
    for (size_t i = 0; ties && i < count; i++)
        x[i] = floorf(x[i]);
    describe(trial, "top %zu, ties %d, higher wins %d", op.top_k, ties, op.higher_wins);
    for (size_t i = one_in(trial, 2) ? draw(trial, 1, 9) : 0; i > 0; i--)
        x[draw(trial, 0, count - 1)] = NAN;
    StepState state;
    draw_head(trial, &op.head, x, &state);
    bound_of(trial, op.head.tally)->tolerance = 0;
    trial->device->operations.pixel_accuracy(trial->device, &op);
}

void case_dice_loss(Trial *trial) {
    DiceLossOp op = {.index = draw(trial, 0, MAX_HEADS - 1)};
    draw_shape(trial, &op.head, 1, 40);
    op.smoothing = one_in(trial, 2) ? 1 : draw_real(trial, 0.01F, 2);
    op.first_class = op.head.shape.c > 1 && trial->index % 3 == 1;
    describe(trial, "smoothing %g, first class %zu", op.smoothing, op.first_class);
    op.dx = draw_loss(trial, &op.head, op.index, 0.25 / (double)shape_pixels(op.head.shape));
    trial->device->operations.dice_loss(trial->device, &op);
}
