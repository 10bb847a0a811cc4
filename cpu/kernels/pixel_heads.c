// The losses and metrics of masks, each as arithmetic on a vector of pixels.
#include "cpu/kernels/operations.h"
#include "cpu/kernels/pixel_tiles.h"
#include "cpu/kernels/vector_math.h"

typedef struct {
    const PixelLossOp *op;
    float scale; // of the gradients
} LossJob;

INLINE float class_weight(const PixelLossOp *op, size_t c) {
    return op->class_weights ? op->class_weights[c] : 1;
}

static LaneSums softmax_terms(const void *context, const PixelLanes *given) {
    const PixelLanes pixels = *given;
    const LossJob *job = context;
    const PixelLossOp op = *job->op;
    const Vec largest = largest_score(&pixels), peak = splat(1 - op.smoothing);
    const Vec floor = pixels.counted * (op.smoothing / (float)pixels.channels);
    Vec sum = splat(0), mass = splat(0), dot = splat(0), count = splat(0);
    for (size_t c = 0; c < pixels.channels; c++) {
        const Vec distance = *channel(&pixels, c) - largest, power = exponential(distance);
        const Vec target = (if_label(&pixels, c, peak) + floor) * class_weight(&op, c);
        *channel(&pixels, c) = power;
        sum += power;
        mass += target;
        dot = multiply_add(target, distance, dot);
        count += if_label(&pixels, c, splat(class_weight(&op, c)));
    }
    const Vec factor = mass / sum;
    const float scale = job->scale;
    for (size_t c = 0; op.dx && c < pixels.channels; c++) {
        const Vec target = (if_label(&pixels, c, peak) + floor) * class_weight(&op, c);
        *channel(&pixels, c) = multiply_add(*channel(&pixels, c), factor, -target) * scale;
    }
    return (LaneSums){multiply_add(mass, logarithm(sum), -dot), count};
}

// As weighted_entropy.
static LaneSums sigmoid_terms(const void *context, const PixelLanes *pixels) {
    const LossJob *job = context;
    const float share = 1 / (float)pixels->channels;
    Vec sum = splat(0);
    for (size_t c = 0; c < pixels->channels; c++) {
        const Vec x = *channel(pixels, c), t = target_in(pixels, c);
        const Vec positive = t * class_weight(job->op, c), negative = pixels->counted - t;
        const Vec small = exponential(-magnitude(x)), tail = logarithm(1 + small);
        sum += (positive + negative) * tail + if_above(x, splat(0), negative, -positive) * x;
        const Vec slope = if_above(x, splat(0), negative - positive * small, negative * small - positive) / (1 + small);
        *channel(pixels, c) = slope * (job->scale * share);
    }
    return (LaneSums){sum * share, pixels->counted};
}

static void count_chunks(const void *context, Range chunks, size_t thread) {
    (void)thread;
    const PixelLossOp *op = context;
    const PixelHead *head = &op->head;
    for (size_t chunk = chunks.first; chunk < range_end(chunks); chunk++) {
        const Range pixels = chunk_pixels(head->shape, chunk);
        double count = 0;
        for (size_t i = pixels.first; i < range_end(pixels); i++)
            count += pixel_count(op, head->mask[i]);
        pixel_scratch_of(head).chunks[chunk].count = count;
    }
}

static double count_pixels(const Cpu *cpu, const PixelLossOp *op) {
    const PixelHead *head = &op->head;
    const size_t chunks = valid_records(head) * record_chunks(head->shape);
    run_rows(cpu, chunks, min_size(shape_pixels(head->shape), CHUNK_PIXELS), count_chunks, op);
    const PixelSums *sums = pixel_scratch_of(head).chunks;
    double counted = 0;
    for (size_t chunk = 0; chunk < chunks; chunk++)
        counted += sums[chunk].count;
    return counted;
}

void pixel_loss(Device *device, const PixelLossOp *op) {
    const PixelHead *head = &op->head;
    const double weight = op->own_mean ? own_mean_weight(head, count_pixels(cpu_of(device), op)) : 1;
    const LossJob job = {op, (float)(head->state->loss_scales[op->index] * weight)};
    const PixelPass pass = {head, op->kind == LOSS_SOFTMAX ? softmax_terms : sigmoid_terms, &job, .dx = op->dx};
    tally_pixel_loss(op, visit_pixels(cpu_of(device), &pass), weight);
}

static LaneSums threshold_terms(const void *context, const PixelLanes *pixels) {
    const PixelAccuracyOp *op = context;
    const Vec x = *channel(pixels, 0);
    const IntVec right = ((pixels->labels == 1) & (x > op->threshold)) | ((pixels->labels == 0) & (x <= op->threshold));
    return (LaneSums){choose(right, splat(1), splat(0)), pixels->counted};
}

static LaneSums ranking_terms(const void *context, const PixelLanes *pixels) {
    const PixelAccuracyOp *op = context;
    Vec own = splat(0);
    for (size_t c = 0; c < pixels->channels; c++)
        own = choose(pixels->labels == (int32_t)c, *channel(pixels, c), own);
    IntVec ahead = {0};
    for (size_t c = 0; c < pixels->channels; c++) {
        const Vec x = *channel(pixels, c);
        const IntVec wins_tie = op->higher_wins ? pixels->labels < (int32_t)c : pixels->labels > (int32_t)c;
        ahead -= ~(x <= own) | ((x == own) & wins_tie);
    }
    const IntVec right = (own <= INFINITY) & (ahead < (int32_t)min_size(op->top_k, INT32_MAX));
    return (LaneSums){choose(right, pixels->counted, splat(0)), pixels->counted};
}

void pixel_accuracy(Device *device, const PixelAccuracyOp *op) {
    const PixelPass pass = {&op->head, op->head.shape.c == 1 ? threshold_terms : ranking_terms, .context = op};
    const PixelSums sums = visit_pixels(cpu_of(device), &pass);
    tally_pixels(&op->head, sums.sum, sums.count);
}

// Replaces the scores by p, times a number that the returned factor takes off again. That is 0 where nothing counts.
INLINE Vec to_probabilities(const PixelLanes *pixels) {
    if (pixels->channels == 1) {
        *channel(pixels, 0) = sigmoid(*channel(pixels, 0));
        return pixels->counted;
    }
    const Vec largest = largest_score(pixels);
    Vec sum = splat(0);
    for (size_t c = 0; c < pixels->channels; c++) {
        *channel(pixels, c) = exponential(*channel(pixels, c) - largest);
        sum += *channel(pixels, c);
    }
    return pixels->counted / sum;
}

// For each channel, Σ p·t and Σ p + Σ t.
static LaneSums dice_sums(const void *context, const PixelLanes *given) {
    (void)context;
    const PixelLanes pixels = *given;
    const Vec factor = to_probabilities(&pixels);
    Vec *sums = pixels.class_sums;
    for (size_t c = 0; c < pixels.channels; c++) {
        const Vec p = *channel(&pixels, c) * factor, t = target_in(&pixels, c);
        sums[2 * c] += p * t;
        sums[2 * c + 1] += p + t;
    }
    return (LaneSums){splat(0), splat(0)};
}

// The context is PixelScratch.dice_slopes. With one channel, p · (slope - p · slope) is the sigmoid's gradient too.
static LaneSums dice_gradients(const void *context, const PixelLanes *given) {
    const PixelLanes pixels = *given;
    const DiceSlope *slopes = (const DiceSlope *)context + pixels.record * pixels.channels;
    const Vec factor = to_probabilities(&pixels);
    Vec mean = splat(0);
    for (size_t c = 0; c < pixels.channels; c++)
        mean += *channel(&pixels, c) * (slopes[c].base + slopes[c].of_target * target_in(&pixels, c));
    mean *= factor;
    for (size_t c = 0; c < pixels.channels; c++)
        *channel(&pixels, c) *= factor * (slopes[c].base + slopes[c].of_target * target_in(&pixels, c) - mean);
    return (LaneSums){splat(0), splat(0)};
}

void dice_loss(Device *device, const DiceLossOp *op) {
    const PixelHead *head = &op->head;
    const PixelScratch scratch = pixel_scratch_of(head);
    const size_t records = valid_records(head);
    visit_pixels(cpu_of(device), &(PixelPass){head, dice_sums, .sums_classes = true});
    double sum = 0;
    for (size_t n = 0; n < records; n++)
        for (size_t c = 0; c < head->shape.c; c++)
            sum += dice_part(op, n, c, scratch.dice_sums, scratch.dice_slopes);
    tally_pixels(head, sum, (double)records);
    if (op->dx)
        visit_pixels(cpu_of(device), &(PixelPass){head, dice_gradients, scratch.dice_slopes, .dx = op->dx});
}
