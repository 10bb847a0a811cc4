// How far one set of weights is from an expected one: the largest difference of any value, and, for the tensor where it
// is largest, the length of the difference as a share of how far the expected tensor moved from its start.
#pragma once

#include "base/common.h"

#include <math.h>
#include <stdio.h>

enum { START, EXPECTED, ACTUAL, FILES };

typedef struct {
    double difference, share;
    const char *layer;
    size_t blobs;
} Worst;

// Takes values[FILES][count]. False if they hold something that is no number.
static inline bool worst_note(Worst *worst, const char *name, const float *values, size_t count) {
    double off = 0, moved = 0;
    for (size_t i = 0; i < count; i++) {
        const double wanted = values[EXPECTED * count + i], difference = values[ACTUAL * count + i] - wanted;
        worst->difference = fmax(worst->difference, fabs(difference));
        off += difference * difference;
        moved += pow(wanted - values[START * count + i], 2);
    }
    // The floor keeps rounding from counting in a tensor that stands still.
    const double share = sqrt(off) / (sqrt(moved) + 1e-7 * sqrt((double)count));
    if (share > worst->share) {
        worst->share = share;
        worst->layer = name;
    }
    worst->blobs++;
    return isfinite(share);
}

static inline void worst_print(const Worst *worst) {
    printf("{\"blobs\": %zu, \"difference\": %.3g, \"share\": %.3g, \"layer\": \"%s\"}\n", worst->blobs,
           worst->difference, worst->share, worst->layer);
}
