// The loss against the learning rate in a sweep, and the rate that it suggests. docs/find-rate.md gives the rules.
#pragma once

#include "base/common.h"

typedef struct {
    double rate;
    double loss;     // of the step's batch, before its update; finite
    double smoothed; // set by rate_curve_judge
} RatePoint;

// The rates rise by a constant factor.
typedef struct {
    RatePoint *points;
    size_t count;
    size_t planned; // the points of a sweep that does not diverge
    bool diverged;
} RateCurve;

typedef enum { RATE_FOUND, RATE_DIVERGES_AT_ONCE, RATE_NO_FALL, RATE_STILL_FALLING } RateVerdict;

typedef struct {
    RateVerdict verdict;
    double rate;   // with RATE_FOUND; rounded to two digits
    size_t lowest; // the point with the least smoothed loss
} RateAdvice;

enum { RATE_CURVE_LEAST_POINTS = 40, RATE_CURVE_MOST_POINTS = 10000 }; // planned

double rate_curve_rate(const RateCurve *curve, size_t index);
// Whether the last few losses are far above the starting loss.
bool rate_curve_has_exploded(const RateCurve *curve);
// Smooths a curve that has a point or more. False if memory ran out.
bool rate_curve_judge(RateCurve *curve, RateAdvice *advice);
