#include "trainer/rate_curve.h"

#include <math.h>
#include <stdlib.h>

enum { LOWEST_EXPONENT = -7, DECADES = 9, RECENT_POINTS = 5 };
static const double explosion_factor = 4, opening_explosion_factor = 100;
static const double least_fall_share = 0.01, least_fall_errors = 4;
static const double wanted_fall_share = 0.9, safety_factor = 10;

double rate_curve_rate(const RateCurve *curve, size_t index) {
    return pow(10, LOWEST_EXPONENT + DECADES * (double)index / (double)(curve->planned - 1));
}

static int compare_numbers(const void *a, const void *b) {
    const double first = *(const double *)a, second = *(const double *)b;
    return (first > second) - (first < second);
}

// Reorders the values.
static double median(double *values, size_t count) {
    qsort(values, count, sizeof *values, compare_numbers);
    return (values[(count - 1) / 2] + values[count / 2]) / 2;
}

static double median_loss(const RatePoint *points, size_t count, double *scratch) {
    for (size_t i = 0; i < count; i++)
        scratch[i] = points[i].loss;
    return median(scratch, count);
}

// The points whose rates are so low that they show the starting loss.
static size_t opening_of(const RateCurve *curve) {
    return curve->planned / 5;
}

bool rate_curve_has_exploded(const RateCurve *curve) {
    const size_t opening = opening_of(curve);
    if (curve->count < opening + RECENT_POINTS)
        return false;
    double sum = 0, scratch[RECENT_POINTS];
    for (size_t i = 0; i < opening; i++)
        sum += curve->points[i].loss;
    return median_loss(curve->points + curve->count - RECENT_POINTS, RECENT_POINTS, scratch) >
           explosion_factor * sum / (double)opening;
}

typedef struct {
    size_t first, count;
} Window;

// A quarter of a decade to each side. It stays centred at the end, where the curve is steep, and full at the start.
static Window window_at(const RateCurve *curve, size_t index) {
    const size_t reach = min_size(curve->planned / DECADES / 4, curve->count - 1 - index);
    const size_t first = index > reach ? index - reach : 0;
    return (Window){first, min_size(2 * reach + 1, curve->count - first)};
}

// Whether the loss fell by more than the noise of the batches explains. For normal noise, the median step between
// neighbours is 0.954 deviations, and the median of n values errs by 1.253 / sqrt(n) of them.
static bool has_fallen(const RateCurve *curve, double start, double *scratch) {
    const size_t steps = min_size(curve->planned / 2, curve->count - 1);
    for (size_t i = 0; i < steps; i++)
        scratch[i] = fabs(curve->points[i + 1].loss - curve->points[i].loss);
    const double deviation = median(scratch, steps) / 0.954;
    for (size_t i = 0; i < curve->count; i++) {
        const double error =
            1.253 * deviation * sqrt(1 / (double)opening_of(curve) + 1 / (double)window_at(curve, i).count);
        if (start - curve->points[i].smoothed > fmax(least_fall_errors * error, least_fall_share * start))
            return true;
    }
    return false;
}

static double two_digits(double value) {
    const double scale = pow(10, 1 - floor(log10(value)));
    return round(value * scale) / scale;
}

static RateVerdict suggest(const RateCurve *curve, size_t lowest, double *rate, double *scratch) {
    const RatePoint *const points = curve->points;
    const size_t opening = opening_of(curve);
    if (curve->count <= opening + RECENT_POINTS)
        return RATE_DIVERGES_AT_ONCE;
    const double start = median_loss(points, opening, scratch), fall = start - points[lowest].smoothed;
    if (!has_fallen(curve, start, scratch))
        return RATE_NO_FALL;
    if (start > opening_explosion_factor * points[0].loss) // what looks like a fall is an explosion within the opening
        return RATE_DIVERGES_AT_ONCE;
    size_t fallen = 0, risen = lowest;
    while (fallen < lowest && points[fallen].smoothed > start - wanted_fall_share * fall)
        fallen++;
    while (risen + 1 < curve->count && points[risen].smoothed < start - fall / 2)
        risen++;
    const double safe = points[risen].rate / safety_factor;
    if (points[fallen].rate > safe && !curve->diverged && points[risen].smoothed < start - fall / 2)
        return RATE_STILL_FALLING;
    *rate = two_digits(fmin(points[fallen].rate, safe));
    return RATE_FOUND;
}

bool rate_curve_judge(RateCurve *curve, RateAdvice *advice) {
    double *const scratch = calloc(curve->count, sizeof *scratch);
    if (!scratch)
        return false;
    *advice = (RateAdvice){0};
    // A median has no lag, and an explosion does not leak into the points before it.
    for (size_t i = 0; i < curve->count; i++) {
        const Window window = window_at(curve, i);
        curve->points[i].smoothed = median_loss(curve->points + window.first, window.count, scratch);
        if (curve->points[i].smoothed < curve->points[advice->lowest].smoothed)
            advice->lowest = i;
    }
    advice->verdict = suggest(curve, advice->lowest, &advice->rate, scratch);
    free(scratch);
    return true;
}
