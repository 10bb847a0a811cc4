// Softmax, losses and metrics. A team, which is one thread or a whole block, takes a row or a record.
#pragma once

#include "gpu/kernels/activations.h"
#include "gpu/kernels/teams.h"

#define EACH_TEAM_ROW(row, rows, team)                                                             \
    for (uint32_t row = (block_index() * BLOCK_THREADS + thread_index()) / (team); (row) < (rows); \
         (row) += block_count() * (BLOCK_THREADS / (team)))
#define EACH_TEAM_VALUE(k, count, team) for (uint32_t k = thread_index() % (team); (k) < (count); (k) += (team))

// softmax(x) = exp(x - largest) / sum
typedef struct {
    float largest, sum;
} Normaliser;

DEVICE_FUNCTION Normaliser normaliser_of(const void *x, uint32_t first, uint32_t count, bool bf16, uint32_t team) {
    Normaliser result = {-INFINITY, 0.0F};
    EACH_TEAM_VALUE(k, count, team)
        result.largest = fmaxf(result.largest, load_one(x, first + k, bf16));
    result.largest = (float)team_reduce(result.largest, REDUCE_MAX, team);
    EACH_TEAM_VALUE(k, count, team)
        result.sum += expf(load_one(x, first + k, bf16) - result.largest);
    result.sum = team_sum(result.sum, team);
    return result;
}

DEVICE_FUNCTION void softmax_row(const SoftmaxArguments *a, uint32_t first) {
    const Normaliser normaliser = normaliser_of(a->from, first, a->channels, a->bf16, a->team);
    EACH_TEAM_VALUE(k, a->channels, a->team) {
        const float x = load_one(a->from, first + k, a->bf16);
        store_one(a->to, first + k, expf(x - normaliser.largest) / normaliser.sum, a->bf16);
    }
}

DEVICE_FUNCTION void softmax_row_backward(const SoftmaxArguments *a, uint32_t first) {
    float dot = 0.0F;
    EACH_TEAM_VALUE(k, a->channels, a->team)
        dot += load_one(a->from, first + k, a->bf16) * load_one(a->dy, first + k, a->bf16);
    dot = team_sum(dot, a->team);
    EACH_TEAM_VALUE(k, a->channels, a->team) {
        const float y = load_one(a->from, first + k, a->bf16);
        store_one(a->to, first + k, y * (load_one(a->dy, first + k, a->bf16) - dot), a->bf16);
    }
}

DEVICE_FUNCTION void softmax_kernel(const SoftmaxArguments *a) {
    EACH_TEAM_ROW(row, a->rows, a->team) {
        if (a->dy)
            softmax_row_backward(a, row * a->channels);
        else
            softmax_row(a, row * a->channels);
    }
}

DEVICE_FUNCTION uint32_t record_size(const HeadArguments *a) {
    return (uint32_t)shape_size(a->head.shape);
}

DEVICE_FUNCTION bool record_counts(const Head *head, uint32_t n) {
    if (head->first + n >= head->state->valid)
        return false;
    return !(head->ignores && head->target.classes && head->target.classes[n].label == head->ignore_label);
}

// Where value k of a record, counted in C,H,W order, lies in the tensor.
DEVICE_FUNCTION uint32_t value_index(const HeadArguments *a, uint32_t n, uint32_t k) {
    const uint32_t pixel = split_off(&k, a->pixels);
    return n * record_size(a) + pixel * (uint32_t)a->head.shape.c + k;
}

DEVICE_FUNCTION float score_of(const HeadArguments *a, uint32_t n, uint32_t k) {
    return load_one(a->head.x, value_index(a, n, k), a->bf16);
}

DEVICE_FUNCTION float target_of(const HeadArguments *a, uint32_t n, uint32_t k) {
    const Target *target = &a->head.target;
    if (target->values)
        return target->values[n * record_size(a) + k];
    if (target->tensor)
        return load_one(target->tensor, value_index(a, n, k), a->bf16);
    // NOLINTNEXTLINE(clang-analyzer-core.NullDereference): one of the three is always set
    const ClassLabel label = target->classes[n];
    return ((uint32_t)label.label == k ? 1.0F - label.mix : 0.0F) + ((uint32_t)label.other == k ? label.mix : 0.0F);
}

DEVICE_FUNCTION void store_term(const HeadArguments *a, uint32_t n, float value, float count) {
    const Term term = {value, count};
    if (thread_index() % a->team == 0)
        ((Term *)a->head.scratch)[n] = term;
}

DEVICE_FUNCTION void tally_terms(const HeadArguments *a) {
    if (!arrives_last(a->arrivals, block_count()))
        return;
    const Head *head = &a->head;
    const Term *terms = (const Term *)head->scratch;
    double sum = 0.0;
    double count = 0.0;
    for (size_t n = thread_index(); n < head->batch; n += BLOCK_THREADS) {
        sum += load_fresh(&terms[n].value);
        count += load_fresh(&terms[n].count);
    }
    sum = team_reduce(sum, REDUCE_SUM, BLOCK_THREADS);
    count = team_reduce(count, REDUCE_SUM, BLOCK_THREADS);
    if (thread_index() != 0)
        return;
    head->tally->sum += sum;
    head->tally->count += count;
    if (!isfinite(sum) && head->tally->first_bad_step == 0)
        head->tally->first_bad_step = head->state->step + 1;
}

DEVICE_FUNCTION void store_gradient(const LossArguments *a, uint32_t n, uint32_t k, float gradient) {
    if (a->dx)
        store_one(a->dx, value_index(&a->shared, n, k), gradient, a->shared.bf16);
}

DEVICE_FUNCTION float smoothed_target(const LossArguments *a, uint32_t n, uint32_t k) {
    const float target =
        (1.0F - a->smoothing) * target_of(&a->shared, n, k) + a->smoothing / (float)record_size(&a->shared);
    return a->class_weights ? a->class_weights[k] * target : target;
}

DEVICE_FUNCTION float softmax_loss(const LossArguments *a, uint32_t n, float scale) {
    const HeadArguments *head = &a->shared;
    const uint32_t size = record_size(head);
    const Normaliser normaliser = normaliser_of(head->head.x, n * size, size, head->bf16, head->team);
    const float log_sum = logf(normaliser.sum);
    float term = 0.0F;
    float mass = 0.0F;
    EACH_TEAM_VALUE(k, size, head->team) {
        const float target = smoothed_target(a, n, k);
        mass += target;
        term += target == 0.0F ? 0.0F : target * (normaliser.largest - score_of(head, n, k) + log_sum);
    }
    mass = team_sum(mass, head->team);
    EACH_TEAM_VALUE(k, size, head->team) {
        const float share = expf(score_of(head, n, k) - normaliser.largest) / normaliser.sum;
        store_gradient(a, n, k, scale * (mass * share - smoothed_target(a, n, k)));
    }
    return team_sum(term, head->team);
}

DEVICE_FUNCTION Penalty penalty_of(const LossArguments *a, float x, float t) {
    const Penalty squared = {(x - t) * (x - t), 2.0F * (x - t)};
    if (a->kind != LOSS_SIGMOID)
        return a->kind == LOSS_MSE ? squared : distance_penalty(a->kind, a->delta, x - t);
    const Penalty entropy = {fmaxf(x, 0.0F) - x * t + log1pf(expf(-fabsf(x))), sigmoid(x) - t};
    return entropy;
}

DEVICE_FUNCTION float mean_loss(const LossArguments *a, uint32_t n, float scale) {
    const HeadArguments *head = &a->shared;
    const uint32_t size = record_size(head);
    const ClassLabel *number = size == 1 ? head->head.target.classes : NULL;
    float term = 0.0F;
    EACH_TEAM_VALUE(k, size, head->team) {
        const float x = score_of(head, n, k);
        const float t = number
                            ? (1.0F - number[n].mix) * (float)number[n].label + number[n].mix * (float)number[n].other
                            : target_of(head, n, k);
        const Penalty penalty = a->class_weights ? weighted_entropy(x, t, a->class_weights[k]) : penalty_of(a, x, t);
        term += penalty.value;
        store_gradient(a, n, k, scale / (float)size * penalty.slope);
    }
    return team_sum(term, head->team) / (float)size;
}

// 0 for a record that does not count.
DEVICE_FUNCTION float record_count(const LossArguments *a, uint32_t n) {
    const Head *head = &a->shared.head;
    if (!record_counts(head, n))
        return 0.0F;
    return a->kind == LOSS_SOFTMAX && a->class_weights && head->target.classes
               ? label_weight(a->class_weights, record_size(&a->shared), head->target.classes[n])
               : 1.0F;
}

DEVICE_FUNCTION float record_weight(const LossArguments *a) {
    const Head *head = &a->shared.head;
    float counted = 0.0F;
    for (uint32_t n = 0; a->own_mean && n < head->batch; n++)
        counted += record_count(a, n);
    return counted > 0.0F ? (float)head->batch / counted : 1.0F;
}

DEVICE_FUNCTION void loss_kernel(const LossArguments *a) {
    const HeadArguments *head = &a->shared;
    const float weight = record_weight(a);
    const float scale = head->head.state->loss_scales[a->index] * weight;
    EACH_TEAM_ROW(n, head->head.batch, head->team) {
        const bool counts = record_counts(&head->head, n);
        float term = 0.0F;
        if (counts)
            term = a->kind == LOSS_SOFTMAX ? softmax_loss(a, n, scale) : mean_loss(a, n, scale);
        else
            EACH_TEAM_VALUE(k, record_size(head), head->team)
                store_gradient(a, n, k, 0.0F);
        store_term(head, n, term * weight, a->own_mean ? 1.0F : record_count(a, n));
    }
    tally_terms(head);
}

// The place of a record's first largest target; 0 if none exceeds -infinity.
DEVICE_FUNCTION uint32_t label_of(const HeadArguments *a, uint32_t n) {
    float best = -INFINITY;
    uint32_t place = 0;
    EACH_TEAM_VALUE(k, record_size(a), a->team) {
        const float value = target_of(a, n, k);
        place = value > best ? k : place;
        best = value > best ? value : best;
    }
    const bool holds_largest = best == (float)team_reduce(best, REDUCE_MAX, a->team);
    return (uint32_t)-team_reduce(holds_largest ? -(double)place : -(double)UINT32_MAX, REDUCE_MAX, a->team);
}

DEVICE_FUNCTION bool is_correct(const AccuracyArguments *a, uint32_t n) {
    const HeadArguments *head = &a->shared;
    const uint32_t label = label_of(head, n);
    const float own = score_of(head, n, label);
    uint32_t better = 0;
    EACH_TEAM_VALUE(k, record_size(head), head->team) {
        const float score = score_of(head, n, k);
        better += (a->higher_wins ? k > label : k < label) ? !(score < own) : !(score <= own);
    }
    return team_reduce(better, REDUCE_SUM, head->team) < a->top_k && !isnan(own);
}

DEVICE_FUNCTION void accuracy_kernel(const AccuracyArguments *a) {
    EACH_TEAM_ROW(n, a->shared.head.batch, a->shared.team) {
        const bool counts = record_counts(&a->shared.head, n);
        store_term(&a->shared, n, counts && is_correct(a, n) ? 1.0F : 0.0F, counts ? 1.0F : 0.0F);
    }
    tally_terms(&a->shared);
}
