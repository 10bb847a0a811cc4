// The losses and metrics of masks. The loss and the accuracy are those of heads.c, with a pixel for a record.
#include "device/reference/reference.h"

#include <math.h>
#include <string.h>

static bool is_valid(const PixelHead *head, size_t n) {
    return head->first + n < head->state->valid;
}

// Pixels are numbered through the whole micro-batch.
static bool counts(const PixelHead *head, size_t pixel) {
    return is_valid(head, pixel / shape_pixels(head->shape)) && label_counts(head, head->mask[pixel]);
}

static const float *scores(const PixelHead *head, size_t pixel) {
    return (const float *)head->x + pixel * head->shape.c;
}

static float *gradients(const PixelHead *head, void *dx, size_t pixel) {
    return dx ? (float *)dx + pixel * head->shape.c : NULL;
}

static Head pixel_as_record(const PixelHead *head, size_t pixel, ClassLabel *label, Tally *tally) {
    *label = (ClassLabel){.label = head->mask[pixel], .other = head->mask[pixel]};
    return (Head){.batch = 1,
                  .shape = {head->shape.c, 1, 1},
                  .x = scores(head, pixel),
                  .target.classes = label,
                  .state = head->state,
                  .tally = tally};
}

static void clear_gradients(const PixelHead *head, void *dx) {
    if (dx)
        memset(dx, 0, head->batch * shape_size(head->shape) * sizeof(float));
}

void reference_pixel_loss(Device *device, const PixelLossOp *op) {
    const PixelHead *head = &op->head;
    const size_t pixels = head->batch * shape_pixels(head->shape);
    Tally own = {.first_bad_step = head->tally->first_bad_step};
    clear_gradients(head, op->dx);
    for (size_t pixel = 0; pixel < pixels; pixel++) {
        if (!counts(head, pixel))
            continue;
        ClassLabel label;
        reference_loss(device, &(LossOp){.head = pixel_as_record(head, pixel, &label, &own),
                                         .kind = op->kind,
                                         .smoothing = op->smoothing,
                                         .index = op->index,
                                         .dx = gradients(head, op->dx, pixel),
                                         .class_weights = op->class_weights});
    }
    const double weight = op->own_mean && own.count > 0 ? (double)pixels / own.count : 1;
    for (size_t i = 0; op->dx && i < pixels * head->shape.c; i++)
        ((float *)op->dx)[i] = (float)(((float *)op->dx)[i] * weight);
    head->tally->sum += own.sum * weight;
    head->tally->first_bad_step = own.first_bad_step;
    if (!op->counts_records)
        head->tally->count += op->own_mean ? (double)pixels : own.count;
    for (size_t n = 0; op->counts_records && n < head->batch; n++)
        head->tally->count += is_valid(head, n);
}

void reference_pixel_accuracy(Device *device, const PixelAccuracyOp *op) {
    const PixelHead *head = &op->head;
    for (size_t pixel = 0; pixel < head->batch * shape_pixels(head->shape); pixel++) {
        if (!counts(head, pixel))
            continue;
        if (head->shape.c == 1) {
            const float score = *scores(head, pixel);
            head->tally->sum += head->mask[pixel] ? score > op->threshold : score <= op->threshold;
            head->tally->count += 1;
            continue;
        }
        ClassLabel label;
        reference_accuracy(
            device, &(AccuracyOp){pixel_as_record(head, pixel, &label, head->tally), op->top_k, op->higher_wins});
    }
}

// p = exp(x - this). A sigmoid is the softmax of x and 0.
static double normaliser(const PixelHead *head, size_t pixel) {
    const float *x = scores(head, pixel);
    double largest = head->shape.c == 1 ? 0 : x[0];
    for (size_t c = 0; c < head->shape.c; c++)
        largest = fmax(largest, x[c]);
    double sum = head->shape.c == 1 ? exp(-largest) : 0;
    for (size_t c = 0; c < head->shape.c; c++)
        sum += exp(x[c] - largest);
    return largest + log(sum);
}

static double target(const PixelHead *head, size_t pixel, size_t c) {
    return head->shape.c == 1 ? head->mask[pixel] : (size_t)head->mask[pixel] == c;
}

// Channel c's part of record n's term. It adds that part's gradient to dx.
static double dice_part(const DiceLossOp *op, size_t n, size_t c) {
    const PixelHead *head = &op->head;
    const size_t first = n * shape_pixels(head->shape), end = first + shape_pixels(head->shape);
    const double share = 1 / (double)(head->shape.c - op->first_class);
    double above = op->smoothing, below = op->smoothing;
    for (size_t pixel = first; pixel < end; pixel++) {
        if (!counts(head, pixel))
            continue;
        const double p = exp(scores(head, pixel)[c] - normaliser(head, pixel)), t = target(head, pixel, c);
        above += 2 * p * t;
        below += p + t;
    }
    for (size_t pixel = first; op->dx && pixel < end; pixel++) {
        if (!counts(head, pixel))
            continue;
        const double slope = share * (above / below - 2 * target(head, pixel, c)) / below;
        const float *x = scores(head, pixel);
        const double log_sum = normaliser(head, pixel), p = exp(x[c] - log_sum),
                     scale = head->state->loss_scales[op->index];
        for (size_t j = 0; j < head->shape.c; j++)
            gradients(head, op->dx, pixel)[j] += (float)(scale * slope * p * ((j == c) - exp(x[j] - log_sum)));
    }
    return share * (1 - above / below);
}

void reference_dice_loss(Device *device, const DiceLossOp *op) {
    (void)device;
    const PixelHead *head = &op->head;
    clear_gradients(head, op->dx);
    for (size_t n = 0; n < head->batch && is_valid(head, n); n++) {
        double term = 0;
        for (size_t c = op->first_class; c < head->shape.c; c++)
            term += dice_part(op, n, c);
        head->tally->sum += term;
        head->tally->count += 1;
        if (!isfinite(term) && !head->tally->first_bad_step)
            head->tally->first_bad_step = head->state->step + 1;
    }
}
