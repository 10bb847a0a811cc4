// The arguments of the losses and metrics among the operations of operations.h, whose rules hold here too.
#pragma once

#include "device/batch.h"
#include "device/loss_terms.h"

// What a loss or metric has added up since it was last zeroed. Its figure is sum / count.
typedef struct {
    double sum, count;
    uint64_t first_bad_step; // 1 + the first StepState.step on which a term was not finite; 0 if there was none
} Tally;

// What a head compares with; exactly one is set, and starts at this micro-batch's first record. A class is the vector
// with 1 - mix at `label` plus mix at `other`; but to a loss other than the softmax with one output, it is the number
// (1 - mix) · label + mix · other.
typedef struct {
    const ClassLabel *classes;
    const float *values; // in C,H,W order
    const void *tensor;  // an activation shaped like x
} Target;

// What losses and metrics share. A record is one vector: x flattened in C,H,W order. It counts unless first + n
// reaches StepState.valid or its `label` is ignored. Each record that counts adds its term, and 1, to the tally.
typedef struct {
    size_t batch;
    size_t first; // this micro-batch's first record in the batch
    Shape shape;
    const void *x;
    Target target;
    bool ignores;
    int32_t ignore_label;
    const StepState *state;
    Tally *tally;
    void *scratch; // head_scratch
} Head;

// dx, unless NULL, is the term's gradient times StepState.loss_scales[index], and 0 for records that do not count.
// With `own_mean`, the records that count stand in for those that do not: their terms and gradients are multiplied by
// batch / their number, and every record adds 1 to the tally's count.
// class_weights, unless NULL, has K values. They multiply the softmax's t', and a record with a class number then
// counts for its label_weight in place of 1, in the tally and in that number. The sigmoid uses weighted_entropy.
typedef struct {
    Head head;
    LossKind kind;
    float smoothing, delta;
    size_t index;
    void *dx;
    bool own_mean;
    const float *class_weights;
} LossOp;

// The term is 1 if the label's score is no NaN and fewer than top_k others beat it; a NaN beats it, and so does an
// equal score at a lower index, or with `higher_wins` at a higher one. The label is the target's first largest value.
typedef struct {
    Head head;
    size_t top_k;
    bool higher_wins;
} AccuracyOp;

// What the losses and metrics of masks share. A pixel's channels are its scores, and its target t is 1 at its label
// and 0 elsewhere; with one channel, t is the label, 0 or 1. A pixel counts unless first + n reaches StepState.valid
// or its label is ignored or no class, as MASK_PADDING is none. dx, unless NULL, is 0 where a pixel does not count.
typedef struct {
    size_t batch;
    size_t first; // this micro-batch's first record in the batch
    Shape shape;
    const void *x;
    const MaskLabel *mask; // starts at this micro-batch's first record
    bool ignores;
    int32_t ignore_label;
    const StepState *state;
    Tally *tally;
    void *scratch; // pixel_head_scratch
} PixelHead;

// For a pixel of a valid record.
SHARED_INLINE bool label_counts(const PixelHead *head, MaskLabel label) {
    return (uint32_t)label < max_size(head->shape.c, 2) && !(head->ignores && label == head->ignore_label);
}

// LossOp with LOSS_SIGMOID, or LOSS_SOFTMAX over several channels, where each pixel takes the place of a record.
// With `counts_records`, a valid record adds 1 to the tally's count and its pixels add nothing; that excludes
// `own_mean`.
typedef struct {
    PixelHead head;
    LossKind kind;
    float smoothing;
    size_t index;
    void *dx;
    bool own_mean, counts_records;
    const float *class_weights;
} PixelLossOp;

// Likewise AccuracyOp. With one channel, the term is 1 if the label is 1 exactly where the score is above `threshold`.
typedef struct {
    PixelHead head;
    size_t top_k;
    bool higher_wins;
    float threshold;
} PixelAccuracyOp;

// With p = softmax(x), or sigmoid(x) if there is one channel, and sums over a record's pixels that count, each valid
// record adds 1 to the tally's count, and the mean over channels from `first_class` on of
//   1 - (2 · Σ p·t + smoothing) / (Σ p + Σ t + smoothing).
// smoothing is above 0, and first_class is a channel. dx is that term's gradient times
// StepState.loss_scales[index].
typedef struct {
    PixelHead head;
    float smoothing;
    size_t first_class, index;
    void *dx;
} DiceLossOp;
