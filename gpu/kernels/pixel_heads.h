// The losses and metrics of masks. A team of up to a warp takes a pixel, and deals out its channels.
#pragma once

#include "gpu/kernels/heads.h"

// One that does not count has no scores to read, but its team still meets the others.
typedef struct {
    uint32_t first;   // of its scores in the tensor
    uint32_t scores;  // its channels, or 0 if it does not count
    uint32_t outputs; // its channels, or 0 if it lies beyond the tensor
    MaskLabel label;  // -1 if it does not count
} MaskPixel;

DEVICE_FUNCTION uint32_t pixels_in(const PixelHead *head, size_t records) {
    return (uint32_t)(records * shape_pixels(head->shape));
}

// Pixels are numbered through the micro-batch. Those from `end` on do not count.
DEVICE_FUNCTION MaskPixel pixel_at(const PixelHead *head, uint32_t index, uint32_t end) {
    const MaskLabel label = index < end ? head->mask[index] : -1;
    const bool counts = label_counts(head, label);
    const uint32_t channels = (uint32_t)head->shape.c;
    const MaskPixel pixel = {index * channels, counts ? channels : 0,
                             index < pixels_in(head, head->batch) ? channels : 0, counts ? label : -1};
    return pixel;
}

DEVICE_FUNCTION float pixel_score(const PixelHead *head, const PixelWork *work, MaskPixel pixel, uint32_t c) {
    return load_one(head->x, pixel.first + c, work->bf16);
}

DEVICE_FUNCTION float pixel_target(const PixelHead *head, MaskPixel pixel, uint32_t c) {
    return (uint32_t)pixel.label == (head->shape.c == 1 ? 1 : c) ? 1.0F : 0.0F;
}

// All threads of the block must call it.
DEVICE_FUNCTION Normaliser pixel_normaliser(const PixelHead *head, const PixelWork *work, MaskPixel pixel) {
    Normaliser result = {-INFINITY, 0.0F};
    EACH_TEAM_VALUE(c, pixel.scores, work->team)
        result.largest = fmaxf(result.largest, pixel_score(head, work, pixel, c));
    result.largest = largest_in_warp(result.largest, work->team);
    EACH_TEAM_VALUE(c, pixel.scores, work->team)
        result.sum += expf(pixel_score(head, work, pixel, c) - result.largest);
    result.sum = sum_in_warp(result.sum, work->team);
    return result;
}

// The softmax, or the sigmoid of a single channel.
DEVICE_FUNCTION float pixel_probability(const PixelHead *head, const PixelWork *work, MaskPixel pixel, uint32_t c,
                                        Normaliser normaliser) {
    const float x = pixel_score(head, work, pixel, c);
    return head->shape.c == 1 ? sigmoid(x) : expf(x - normaliser.largest) / normaliser.sum;
}

DEVICE_FUNCTION void clear_if_uncounted(const PixelWork *work, MaskPixel pixel, void *dx) {
    if (dx && !pixel.scores)
        EACH_TEAM_VALUE(c, pixel.outputs, work->team)
            store_one(dx, pixel.first + c, 0.0F, work->bf16);
}

DEVICE_FUNCTION PixelSums block_sums(PixelSums own) {
    own.sum = team_reduce(own.sum, REDUCE_SUM, BLOCK_THREADS);
    own.count = team_reduce(own.count, REDUCE_SUM, BLOCK_THREADS);
    return own;
}

// True in one thread of the grid, whose sums are then those of all.
DEVICE_FUNCTION bool join_sums(const PixelWork *work, PixelSums *sums) {
    *sums = block_sums(*sums);
    if (thread_index() == 0)
        work->blocks[block_index()] = *sums;
    if (!arrives_last(work->arrivals, block_count()))
        return false;
    PixelSums own = {0.0, 0.0};
    for (uint32_t block = thread_index(); block < block_count(); block += BLOCK_THREADS) {
        own.sum += load_fresh(&work->blocks[block].sum);
        own.count += load_fresh(&work->blocks[block].count);
    }
    *sums = block_sums(own);
    return thread_index() == 0;
}

DEVICE_FUNCTION void pixel_weight_kernel(const PixelLossArguments *a) {
    const PixelHead *head = &a->op.head;
    const uint32_t end = pixels_in(head, valid_records(head));
    PixelSums sums = {0.0, 0.0};
    EACH_ITEM(uint32_t, index, end, 1)
        sums.count += pixel_count(&a->op, head->mask[index]);
    if (join_sums(&a->work, &sums))
        *a->work.weight = own_mean_weight(head, sums.count);
}

DEVICE_FUNCTION float class_weight_of(const PixelLossOp *op, uint32_t c) {
    return op->class_weights ? op->class_weights[c] : 1.0F;
}

DEVICE_FUNCTION float smoothed_pixel_target(const PixelLossOp *op, MaskPixel pixel, uint32_t c) {
    return class_weight_of(op, c) *
           ((1.0F - op->smoothing) * pixel_target(&op->head, pixel, c) + op->smoothing / (float)op->head.shape.c);
}

// This and the next give a member's part of the term.
DEVICE_FUNCTION float pixel_softmax_loss(const PixelLossOp *op, const PixelWork *work, MaskPixel pixel, float scale) {
    const Normaliser normaliser = pixel_normaliser(&op->head, work, pixel);
    const float log_sum = logf(normaliser.sum);
    float term = 0.0F;
    float mass = 0.0F;
    EACH_TEAM_VALUE(c, pixel.scores, work->team) {
        const float target = smoothed_pixel_target(op, pixel, c);
        mass += target;
        term += target * (normaliser.largest - pixel_score(&op->head, work, pixel, c) + log_sum);
    }
    if (!op->dx)
        return term;
    mass = sum_in_warp(mass, work->team);
    EACH_TEAM_VALUE(c, pixel.scores, work->team) {
        const float p = pixel_probability(&op->head, work, pixel, c, normaliser);
        store_one(op->dx, pixel.first + c, scale * (mass * p - smoothed_pixel_target(op, pixel, c)), work->bf16);
    }
    return term;
}

DEVICE_FUNCTION float pixel_sigmoid_loss(const PixelLossOp *op, const PixelWork *work, MaskPixel pixel, float scale) {
    const float share = 1.0F / (float)op->head.shape.c;
    float term = 0.0F;
    EACH_TEAM_VALUE(c, pixel.scores, work->team) {
        const Penalty penalty = weighted_entropy(pixel_score(&op->head, work, pixel, c),
                                                 pixel_target(&op->head, pixel, c), class_weight_of(op, c));
        term += penalty.value;
        if (op->dx)
            store_one(op->dx, pixel.first + c, scale * share * penalty.slope, work->bf16);
    }
    return term * share;
}

DEVICE_FUNCTION void pixel_loss_kernel(const PixelLossArguments *a) {
    const PixelLossOp *op = &a->op;
    const PixelWork *work = &a->work;
    const double weight = op->own_mean ? *work->weight : 1.0;
    const float scale = (float)(op->head.state->loss_scales[op->index] * weight);
    const uint32_t end = pixels_in(&op->head, valid_records(&op->head));
    PixelSums sums = {0.0, 0.0};
    EACH_TEAM_ITEM(index, pixels_in(&op->head, op->head.batch), work->team) {
        const MaskPixel pixel = pixel_at(&op->head, index, end);
        sums.sum += op->kind == LOSS_SOFTMAX ? pixel_softmax_loss(op, work, pixel, scale)
                                             : pixel_sigmoid_loss(op, work, pixel, scale);
        sums.count += team_member(work->team) == 0 ? pixel_count(op, pixel.label) : 0.0F;
        clear_if_uncounted(work, pixel, op->dx);
    }
    if (join_sums(work, &sums))
        tally_pixel_loss(op, sums, weight);
}

DEVICE_FUNCTION bool pixel_is_right(const PixelAccuracyOp *op, const PixelWork *work, MaskPixel pixel) {
    const PixelHead *head = &op->head;
    const uint32_t label = (uint32_t)pixel.label;
    const float own = pixel.scores ? pixel_score(head, work, pixel, head->shape.c == 1 ? 0 : label) : NAN;
    if (head->shape.c == 1)
        return label ? own > op->threshold : own <= op->threshold;
    uint32_t ahead = 0;
    EACH_TEAM_VALUE(c, pixel.scores, work->team) {
        const float score = pixel_score(head, work, pixel, c);
        ahead += (op->higher_wins ? c > label : c < label) ? !(score < own) : !(score <= own);
    }
    return sum_in_warp((float)ahead, work->team) < (float)op->top_k && !isnan(own);
}

DEVICE_FUNCTION void pixel_accuracy_kernel(const PixelAccuracyArguments *a) {
    const PixelHead *head = &a->op.head;
    const uint32_t end = pixels_in(head, valid_records(head));
    const bool leads = team_member(a->work.team) == 0;
    uint32_t right = 0;
    uint32_t counted = 0;
    EACH_TEAM_ITEM(index, end, a->work.team) {
        const MaskPixel pixel = pixel_at(head, index, end);
        right += pixel_is_right(&a->op, &a->work, pixel) && leads;
        counted += pixel.scores && leads;
    }
    PixelSums sums = {(double)right, (double)counted};
    if (join_sums(&a->work, &sums))
        tally_pixels(head, sums.sum, sums.count);
}

// The block's threads as rows of a chunk's pixels and columns of channels, so that they read along the memory.
DEVICE_FUNCTION void sum_dice_chunk(const DiceArguments *a, uint32_t first, uint32_t end, const Normaliser *normalisers,
                                    DiceSums *sums) {
    BLOCK_SHARED DiceSums parts[BLOCK_THREADS];
    const PixelHead *head = &a->op.head;
    const uint32_t channels = (uint32_t)head->shape.c, columns = lesser(channels, BLOCK_THREADS);
    const uint32_t rows = BLOCK_THREADS / columns, row = thread_index() / columns, column = thread_index() % columns;
    for (uint32_t c = column; c - column < channels; c += columns) {
        DiceSums own = {0.0F, 0.0F};
        for (uint32_t index = first + row; row < rows && c < channels && index < end; index += rows) {
            const MaskPixel pixel = pixel_at(head, index, end);
            const float p =
                pixel.scores ? pixel_probability(head, &a->work, pixel, c, normalisers[index - first]) : 0.0F;
            own.overlap += p * pixel_target(head, pixel, c);
            own.total += p + pixel_target(head, pixel, c);
        }
        parts[thread_index()] = own;
        barrier();
        if (row == 0 && c < channels) {
            for (uint32_t other = 1; other < rows; other++) {
                own.overlap += parts[other * columns + column].overlap;
                own.total += parts[other * columns + column].total;
            }
            sums[c] = own;
        }
        barrier();
    }
}

// A block takes a chunk.
DEVICE_FUNCTION void dice_sums_kernel(const DiceArguments *a) {
    BLOCK_SHARED Normaliser normalisers[CHUNK_PIXELS];
    const PixelHead *head = &a->op.head;
    const uint32_t chunks = (uint32_t)record_chunks(head->shape), team = a->work.team;
    for (uint32_t chunk = block_index(); chunk < valid_records(head) * chunks; chunk += block_count()) {
        const uint32_t first = pixels_in(head, chunk / chunks) + chunk % chunks * CHUNK_PIXELS;
        const uint32_t end = lesser(first + CHUNK_PIXELS, pixels_in(head, chunk / chunks + 1));
        for (uint32_t start = 0; first + start < end; start += BLOCK_THREADS / team) {
            const uint32_t place = start + thread_index() / team;
            const Normaliser normaliser = pixel_normaliser(head, &a->work, pixel_at(head, first + place, end));
            if (team_member(team) == 0)
                normalisers[place] = normaliser;
        }
        barrier();
        sum_dice_chunk(a, first, end, normalisers, a->work.dice_sums + chunk * head->shape.c);
    }
}

// One block.
DEVICE_FUNCTION void dice_terms_kernel(const DiceArguments *a) {
    const PixelHead *head = &a->op.head;
    const uint32_t records = (uint32_t)valid_records(head), channels = (uint32_t)head->shape.c;
    double sum = 0.0;
    for (uint32_t i = thread_index(); i < records * channels; i += BLOCK_THREADS)
        sum += dice_part(&a->op, i / channels, i % channels, a->work.dice_sums, a->work.dice_slopes);
    sum = team_reduce(sum, REDUCE_SUM, BLOCK_THREADS);
    if (thread_index() == 0)
        tally_pixels(head, sum, records);
}

DEVICE_FUNCTION float dice_slope(const DiceArguments *a, uint32_t record, MaskPixel pixel, uint32_t c) {
    const DiceSlope slope = a->work.dice_slopes[record * a->op.head.shape.c + c];
    return slope.base + slope.of_target * pixel_target(&a->op.head, pixel, c);
}

// dx = p · (slope - Σ p · slope), which holds for a sigmoid too.
DEVICE_FUNCTION void dice_gradients_kernel(const DiceArguments *a) {
    const PixelHead *head = &a->op.head;
    const PixelWork *work = &a->work;
    const uint32_t end = pixels_in(head, valid_records(head));
    EACH_TEAM_ITEM(index, pixels_in(head, head->batch), work->team) {
        const MaskPixel pixel = pixel_at(head, index, end);
        const Normaliser normaliser = pixel_normaliser(head, work, pixel);
        const uint32_t record = index / pixels_in(head, 1);
        float mean = 0.0F;
        EACH_TEAM_VALUE(c, pixel.scores, work->team)
            mean += pixel_probability(head, work, pixel, c, normaliser) * dice_slope(a, record, pixel, c);
        mean = sum_in_warp(mean, work->team);
        EACH_TEAM_VALUE(c, pixel.scores, work->team) {
            const float p = pixel_probability(head, work, pixel, c, normaliser);
            store_one(a->op.dx, pixel.first + c, p * (dice_slope(a, record, pixel, c) - mean), work->bf16);
        }
        clear_if_uncounted(work, pixel, a->op.dx);
    }
}
