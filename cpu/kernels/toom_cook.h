// The one-dimensional transforms of Winograd's (Toom-Cook) convolution, on vectors of channels.
//
// With n = m + r - 1 points, m outputs y of an r-tap correlation of weights g with n inputs d take n products:
//   y = gather(evaluate(g) · spread(d)),  and for the weight gradient  dg = gather(evaluate(dy) · spread(d)).
// The transpose gives each tile's share of the data gradient:  dd += scatter(evaluate(g) · evaluate(dy)).
// The points are pairs ±p, infinity, and 0 if n is even; a pair shares its even and odd sums, which halves the work.
#pragma once

#include "cpu/kernels/product.h"
#include "cpu/kernels/tasks.h"

enum { MAX_POINTS = 10, MAX_PAIRS = (MAX_POINTS - 1) / 2 };

// For evaluate and gather: the powers of each point, for a polynomial of `length` coefficients.
typedef struct {
    size_t points, length;
    float pair[MAX_PAIRS][MAX_POINTS];
    float zero;
    bool three_taps; // they are the plain powers, for the outputs of a kernel of three taps
} Powers;

// For spread: the coefficients, in x², of Π(x² - p²) over all pairs but one, and over all. The leading 1 is left out.
typedef struct {
    size_t points;
    float point[MAX_PAIRS];
    float others[MAX_PAIRS][MAX_PAIRS];
    float all[MAX_PAIRS];
} Basis;

typedef struct {
    Basis inputs;
    Powers outputs;
    Powers weights; // these carry the interpolation's divisors
} ToomCook;

ToomCook toom_cook(size_t points, size_t taps) PER_LEVEL(toom_cook);

// Many transforms at once. The one for float f < length of (plane, line) reads its i-th input at
// in[i][plane · in_plane + line · in_line + f], and writes its i-th output at
// out[i · out_step + plane · out_plane + line · out_line + f], with zeros up to a whole vector.
typedef struct {
    const float *in[MAX_POINTS];
    float *out;
    size_t out_step, length;
    size_t planes, in_plane, out_plane;
    size_t lines, in_line, out_line;
} Lines;

// n inputs to n points.
void spread(const Basis *basis, const Lines *lines) PER_LEVEL(spread);
// The transpose of spread. Adds only the given outputs, the first of them at `out`, and nothing past `length` floats.
void scatter(const Basis *basis, const Lines *lines, Range outputs) PER_LEVEL(scatter);
// `length` coefficients to n points.
void evaluate(const Powers *powers, const Lines *lines) PER_LEVEL(evaluate);
// n points to `length` coefficients.
void gather(const Powers *powers, const Lines *lines) PER_LEVEL(gather);
// The same for only the first `count` coefficients, finished, and with nothing written past `length` floats.
void gather_finished(const Powers *powers, const Lines *lines, size_t count, const Finish *finish)
    PER_LEVEL(gather_finished);
