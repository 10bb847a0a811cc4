// One figure over a run of any length, in bounded memory: when the points run out, neighbours merge.
#pragma once

#include "base/common.h"

enum { CURVE_POINTS = 256 };

typedef struct {
    double step, value; // means
    double low, high;
    size_t count;
} CurvePoint;

// A zeroed Curve is empty.
typedef struct {
    CurvePoint points[CURVE_POINTS];
    size_t count;
    size_t limit;           // an even number of points below CURVE_POINTS, or 0
    unsigned halvings;      // a full point stands for 2^halvings values
    CurvePoint last;        // never merged
    CurvePoint least, most; // the first of equals
} Curve;

static inline size_t curve_capacity(const Curve *curve) {
    return curve->limit ? curve->limit : CURVE_POINTS;
}

void curve_add(Curve *curve, double step, double value);
