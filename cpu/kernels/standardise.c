// Weight standardisation. A filter stays in the cache between its passes.
#include "cpu/kernels/operations.h"
#include "cpu/kernels/tasks.h"

#include <math.h>

typedef struct {
    const float *weights;
    size_t size;
    float mean, inverse_deviation;
    float scale; // of weights - mean
} Filter;

// The weights less their mean, and 0 past the filter's end.
INLINE Vec centred(const Filter *filter, size_t i) {
    return first_lanes_of(load_up_to(filter->weights + i, filter->size - i) - filter->mean, filter->size - i);
}

static Filter filter_at(const Filters *filters, size_t k) {
    Filter filter = {.weights = filters->weights + k * filters->size, .size = filters->size};
    Vec sum = splat(0), squares = splat(0);
    for (size_t i = 0; i < filter.size; i += LANES)
        sum += load_up_to(filter.weights + i, filter.size - i);
    filter.mean = sum_of_lanes(sum) / (float)filter.size;
    for (size_t i = 0; i < filter.size; i += LANES)
        squares = multiply_add(centred(&filter, i), centred(&filter, i), squares);
    filter.inverse_deviation = 1 / sqrtf(sum_of_lanes(squares) / (float)filter.size + filters->epsilon);
    filter.scale = filter.inverse_deviation * filters->factor * (filters->gain ? filters->gain[k] : 1);
    return filter;
}

static void standardise_rows(const void *context, Range rows, size_t thread) {
    (void)thread;
    const StandardiseOp *op = context;
    for (size_t k = rows.first; k < range_end(rows); k++) {
        const Filter filter = filter_at(&op->filters, k);
        for (size_t i = 0; i < filter.size; i += LANES)
            store_up_to(op->y + k * filter.size + i, centred(&filter, i) * filter.scale, filter.size - i);
    }
}

void standardise(Device *device, const StandardiseOp *op) {
    run_rows(cpu_of(device), op->filters.count, op->filters.size, standardise_rows, op);
}

static void filter_backward(const StandardiseBackwardOp *op, size_t k) {
    const Filter filter = filter_at(&op->filters, k);
    const float *dy = op->dy + k * filter.size;
    float *dweights = op->dweights + k * filter.size;
    Vec sums = splat(0), products = splat(0);
    for (size_t i = 0; i < filter.size; i += LANES) {
        const Vec g = load_up_to(dy + i, filter.size - i);
        sums += g;
        products = multiply_add(g, centred(&filter, i), products);
    }
    const float along = sum_of_lanes(products) * filter.inverse_deviation; // Σ dy·u
    const float offset = sum_of_lanes(sums) / (float)filter.size;
    const float tilt = along * filter.inverse_deviation / (float)filter.size;
    for (size_t i = 0; i < filter.size; i += LANES) {
        const size_t left = filter.size - i;
        const Vec g = load_up_to(dy + i, left) - offset - centred(&filter, i) * tilt;
        const Vec earlier = op->accumulate ? load_up_to(dweights + i, left) : splat(0);
        store_up_to(dweights + i, multiply_add(g, splat(filter.scale), earlier), left);
    }
    if (op->dgain)
        op->dgain[k] = op->filters.factor * along + (op->accumulate ? op->dgain[k] : 0);
}

static void standardise_backward_rows(const void *context, Range rows, size_t thread) {
    (void)thread;
    for (size_t k = rows.first; k < range_end(rows); k++)
        filter_backward(context, k);
}

void standardise_backward(Device *device, const StandardiseBackwardOp *op) {
    run_rows(cpu_of(device), op->filters.count, op->filters.size, standardise_backward_rows, op);
}
