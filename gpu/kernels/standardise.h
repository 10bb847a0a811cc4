// Weight standardisation. A team takes each filter, and its later passes find that in the cache.
#pragma once

#include "gpu/kernels/teams.h"

// A team without a filter has a size of 0.
typedef struct {
    size_t origin;
    uint32_t size;
    float mean, inverse_deviation;
    float scale; // of weights - mean
} Filter;

DEVICE_FUNCTION Filter filter_at(const Filters *filters, uint32_t k, uint32_t team) {
    const bool exists = k < filters->count;
    const size_t origin = exists ? k * filters->size : 0;
    const uint32_t size = exists ? (uint32_t)filters->size : 0;
    const float *weights = filters->weights + origin;
    float sum = 0.0F, squares = 0.0F;
    for (uint32_t i = team_member(team); i < size; i += team)
        sum += weights[i];
    const float mean = team_sum(sum, team) / (float)filters->size;
    for (uint32_t i = team_member(team); i < size; i += team)
        squares += (weights[i] - mean) * (weights[i] - mean);
    const float inverse = 1.0F / sqrtf(team_sum(squares, team) / (float)filters->size + filters->epsilon);
    const float gain = exists && filters->gain ? filters->gain[k] : 1.0F;
    const Filter filter = {origin, size, mean, inverse, inverse * filters->factor * gain};
    return filter;
}

DEVICE_FUNCTION void standardise_kernel(const StandardiseArguments *a) {
    const Filters *filters = &a->op.filters;
    EACH_TEAM_ITEM(k, (uint32_t)filters->count, a->team) {
        const Filter filter = filter_at(filters, k, a->team);
        for (uint32_t i = team_member(a->team); i < filter.size; i += a->team)
            a->op.y[filter.origin + i] = (filters->weights[filter.origin + i] - filter.mean) * filter.scale;
    }
}

DEVICE_FUNCTION void standardise_backward_kernel(const StandardiseBackwardArguments *a) {
    const StandardiseBackwardOp *op = &a->op;
    const float share = 1.0F / (float)op->filters.size;
    EACH_TEAM_ITEM(k, (uint32_t)op->filters.count, a->team) {
        const Filter filter = filter_at(&op->filters, k, a->team);
        const float *weights = op->filters.weights + filter.origin, *dy = op->dy + filter.origin;
        float *dweights = op->dweights + filter.origin;
        float sum = 0.0F, products = 0.0F;
        for (uint32_t i = team_member(a->team); i < filter.size; i += a->team) {
            sum += dy[i];
            products += dy[i] * (weights[i] - filter.mean);
        }
        const float offset = team_sum(sum, a->team) * share;
        const float along = team_sum(products, a->team) * filter.inverse_deviation; // Σ dy·u
        const float tilt = along * filter.inverse_deviation * share;
        for (uint32_t i = team_member(a->team); i < filter.size; i += a->team)
            dweights[i] = fmaf(dy[i] - offset - (weights[i] - filter.mean) * tilt, filter.scale,
                               op->accumulate ? dweights[i] : 0.0F);
        if (op->dgain && filter.size && team_member(a->team) == 0)
            op->dgain[k] = op->filters.factor * along + (op->accumulate ? op->dgain[k] : 0.0F);
    }
}
