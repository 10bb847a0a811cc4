// Elementary functions on vectors, good to a few units in the last place. A NaN gives a NaN.
#pragma once

#include "cpu/kernels/vector.h"

// c[0] + c[1]·x + c[2]·x² + …
INLINE Vec polynomial(Vec x, const float *c, size_t count) {
    Vec sum = splat(c[count - 1]);
    UNROLL for (size_t i = count - 1; i > 0; i--) sum = multiply_add(sum, x, splat(c[i - 1]));
    return sum;
}

INLINE Vec magnitude(Vec x) {
    return (Vec)((IntVec)x & INT32_MAX);
}

// e^x = 2^n · e^r with |r| ≤ ln(2)/2, by a polynomial fitted to within 1e-7 of it. x is held to the range of normal
// results.
INLINE Vec exponential(Vec x) {
    static const float series[] = {1, 0.999999707F, 0.499991492F, 0.166676366F, 0.0418979756F, 0.00829030623F};
    // Adding 1.5 · 2^23 leaves the nearest integer in the low bits, here with the exponent's bias.
    const float rounder = 12582912.0F + 127;
    x = at_most(at_least(x, splat(-87)), splat(88));
    const Vec shifted = multiply_add(x, splat(1.44269504F), splat(rounder));
    const Vec n = shifted - rounder;
    // ln(2) in two parts, the first short enough for an exact product.
    const Vec r = multiply_add(n, splat(-1.42860682e-6F), multiply_add(n, splat(-0.693145751953125F), x));
    return polynomial(r, series, LENGTH(series)) * (Vec)((BitVec)shifted << 23);
}

// For positive x = 2^n · m with m near 1: ln(x) = n·ln(2) + 2·atanh((m-1)/(m+1)).
INLINE Vec logarithm(Vec x) {
    static const float series[] = {2, 2 / 3.0F, 2 / 5.0F, 2 / 7.0F, 2 / 9.0F};
    const int32_t root_half = 0x3f3504f3;
    const IntVec distance = (IntVec)magnitude(x) - root_half;
    const Vec m = (Vec)((distance & 0x7fffff) + root_half);
    const Vec s = (m - 1) / (m + 1);
    const Vec n = __builtin_convertvector(distance >> 23, Vec);
    return multiply_add(n, splat(0.693147181F), s * polynomial(s * s, series, LENGTH(series))) + x * 0;
}

INLINE Vec sigmoid(Vec x) {
    return 1 / (1 + exponential(-x));
}

// Near 0 the usual formula cancels, so the series serves there.
INLINE Vec hyperbolic_tangent(Vec x) {
    static const float series[] = {1, -1 / 3.0F, 2 / 15.0F, -17 / 315.0F, 62 / 2835.0F};
    return if_above(splat(0.25F), magnitude(x), x * polynomial(x * x, series, LENGTH(series)), 1 - 2 * sigmoid(-2 * x));
}

// Φ(x) within 1e-7, by formula 7.1.26 of Abramowitz and Stegun.
INLINE Vec normal_distribution(Vec x) {
    static const float fit[] = {0, 0.254829592F, -0.284496736F, 1.421413741F, -1.453152027F, 1.061405429F};
    const Vec t = 1 / multiply_add(magnitude(x), splat(0.3275911F * 0.707106781F), splat(1));
    const Vec tail = 0.5F * polynomial(t, fit, LENGTH(fit)) * exponential(-0.5F * x * x);
    return if_above(x, splat(0), 1 - tail, tail);
}
