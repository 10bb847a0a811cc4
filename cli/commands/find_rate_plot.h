// The curve of a sweep, drawn in characters.
#pragma once

#include "trainer/rate_curve.h"

#include <stdio.h>

// Of a judged curve. It fits 80 columns.
void rate_plot_print(FILE *out, const RateCurve *curve, const RateAdvice *advice);
