// What both devices' kernels share for the heads of masks. They sum a record in chunks of a fixed size, each in floats,
// and add the chunks in order, in double. So a sum is accurate at any size, and its bits do not depend on the threads.
#pragma once

#include "device/head_operations.h"

enum { CHUNK_PIXELS = 1024 };

typedef struct {
    double sum, count;
} PixelSums;

SHARED_INLINE size_t record_chunks(Shape shape) {
    return divide_up(shape_pixels(shape), CHUNK_PIXELS);
}

// They come first in the micro-batch.
SHARED_INLINE size_t valid_records(const PixelHead *head) {
    return min_size(head->batch, head->state->valid - min_size(head->first, head->state->valid));
}

SHARED_INLINE void tally_pixels(const PixelHead *head, double sum, double count) {
    head->tally->sum += sum;
    head->tally->count += count;
    if (!isfinite(sum) && head->tally->first_bad_step == 0)
        head->tally->first_bad_step = head->state->step + 1;
}

// What a pixel of a valid record counts for.
SHARED_INLINE float pixel_count(const PixelLossOp *op, MaskLabel label) {
    if (!label_counts(&op->head, label))
        return 0.0F;
    return op->kind == LOSS_SOFTMAX && op->class_weights ? op->class_weights[label] : 1.0F;
}

// What `own_mean` multiplies by, given the sum of those.
SHARED_INLINE double own_mean_weight(const PixelHead *head, double counted) {
    return counted > 0 ? (double)(head->batch * shape_pixels(head->shape)) / counted : 1;
}

SHARED_INLINE void tally_pixel_loss(const PixelLossOp *op, PixelSums sums, double weight) {
    const PixelHead *head = &op->head;
    const size_t whole = op->counts_records ? valid_records(head) : head->batch * shape_pixels(head->shape);
    tally_pixels(head, sums.sum * weight, op->counts_records || op->own_mean ? (double)whole : sums.count);
}

// One channel of one chunk.
typedef struct {
    float overlap, total; // Σ p·t and Σ p + Σ t
} DiceSums;

// In one channel of one record, the scaled gradient for p is base + of_target · t.
typedef struct {
    float base, of_target;
} DiceSlope;

// Channel c's part of record n's term, from sums[chunk][channel]. It also fills its entry of slopes[record][channel].
SHARED_INLINE double dice_part(const DiceLossOp *op, size_t n, size_t c, const DiceSums *sums, DiceSlope *slopes) {
    const size_t channels = op->head.shape.c, chunks = record_chunks(op->head.shape);
    double above = op->smoothing, below = op->smoothing;
    for (size_t chunk = n * chunks; chunk < (n + 1) * chunks; chunk++) {
        above += 2.0 * sums[chunk * channels + c].overlap;
        below += sums[chunk * channels + c].total;
    }
    const double share = c < op->first_class ? 0 : 1 / (double)(channels - op->first_class);
    const double scale = share * op->head.state->loss_scales[op->index] / below;
    const DiceSlope slope = {(float)(scale * above / below), (float)(-2 * scale)};
    slopes[n * channels + c] = slope;
    return share * (1 - above / below);
}
