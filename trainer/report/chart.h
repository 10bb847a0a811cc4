// Curves over one pair of axes, as SVG.
#pragma once

#include "trainer/report/curve.h"
#include "trainer/report/html.h"

// Lines differ by 8 colours, and then by 3 kinds of dashes.
enum { CHART_COLOURS = 8, CHART_MAX_LINES = 3 * CHART_COLOURS };

typedef struct {
    const char *name;
    const Curve *curve; // a line that has none, or an empty one, is left out, and the others keep their looks
} ChartLine;

typedef struct {
    const char *title;
    Unit unit;
    bool by_epoch; // the curves' steps are epochs
    ChartLine lines[CHART_MAX_LINES];
    const char *mark; // the name of an upright line at mark_step, or NULL
    double mark_step;
} Chart;

// Prints nothing if there is no curve. The legend gives each line's last value.
void chart_print(FILE *out, const Chart *chart);
