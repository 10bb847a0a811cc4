// Weight standardisation.
#include "device/reference/reference.h"

#include <math.h>

typedef struct {
    const float *weights;
    double mean, inverse_deviation, scale;
} Filter;

static Filter filter_at(const Filters *filters, size_t k) {
    const float *weights = filters->weights + k * filters->size;
    double mean = 0, variance = 0;
    for (size_t i = 0; i < filters->size; i++)
        mean += weights[i] / (double)filters->size;
    for (size_t i = 0; i < filters->size; i++)
        variance += pow(weights[i] - mean, 2) / (double)filters->size;
    return (Filter){weights, mean, 1 / sqrt(variance + filters->epsilon),
                    (double)filters->factor * (filters->gain ? filters->gain[k] : 1)};
}

// u in the formula.
static double normalised(const Filter *filter, size_t i) {
    return (filter->weights[i] - filter->mean) * filter->inverse_deviation;
}

void reference_standardise(Device *device, const StandardiseOp *op) {
    (void)device;
    for (size_t k = 0; k < op->filters.count; k++) {
        const Filter filter = filter_at(&op->filters, k);
        for (size_t i = 0; i < op->filters.size; i++)
            op->y[k * op->filters.size + i] = (float)(normalised(&filter, i) * filter.scale);
    }
}

void reference_standardise_backward(Device *device, const StandardiseBackwardOp *op) {
    (void)device;
    const size_t size = op->filters.size;
    for (size_t k = 0; k < op->filters.count; k++) {
        const Filter filter = filter_at(&op->filters, k);
        const float *dy = op->dy + k * size;
        float *dweights = op->dweights + k * size;
        double sum = 0, products = 0;
        for (size_t i = 0; i < size; i++) {
            sum += dy[i];
            products += dy[i] * normalised(&filter, i);
        }
        for (size_t i = 0; i < size; i++) {
            const double centred = dy[i] - (sum + normalised(&filter, i) * products) / (double)size;
            dweights[i] =
                (float)(filter.scale * filter.inverse_deviation * centred + (op->accumulate ? dweights[i] : 0));
        }
        if (op->dgain)
            op->dgain[k] = (float)(op->filters.factor * products + (op->accumulate ? op->dgain[k] : 0));
    }
}
