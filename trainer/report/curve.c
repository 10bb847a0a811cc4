#include "trainer/report/curve.h"

#include <math.h>

static CurvePoint merge(CurvePoint a, CurvePoint b) {
    const size_t count = a.count + b.count;
    const double share = (double)b.count / (double)count;
    return (CurvePoint){a.step + share * (b.step - a.step), a.value + share * (b.value - a.value), fmin(a.low, b.low),
                        fmax(a.high, b.high), count};
}

void curve_add(Curve *curve, double step, double value) {
    const CurvePoint point = {step, value, value, value, 1};
    curve->last = point;
    if (curve->count == 0 || value < curve->least.value)
        curve->least = point;
    if (curve->count == 0 || value > curve->most.value)
        curve->most = point;
    if (curve->count > 0 && curve->points[curve->count - 1].count >> curve->halvings == 0) {
        curve->points[curve->count - 1] = merge(curve->points[curve->count - 1], point);
        return;
    }
    if (curve->count == curve_capacity(curve)) {
        curve->count /= 2;
        curve->halvings++;
        for (size_t i = 0; i < curve->count; i++)
            curve->points[i] = merge(curve->points[2 * i], curve->points[2 * i + 1]);
    }
    curve->points[curve->count++] = point;
}
