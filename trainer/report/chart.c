// Coordinates are percentages, so a chart fits any width while its text keeps its size.
#include "trainer/report/chart.h"

#include <math.h>

enum { MAX_TICKS = 12, POINTS_PER_DOT = 6 }; // a curve gets dots while it fills at most a sixth of its capacity

// On a logarithmic axis, the three numbers are in units of log10(value).
typedef struct {
    double low, high, tick;
    bool logarithmic;
} Axis;

// What the curves span.
typedef struct {
    double first_step, last_step, low, high;
} Extent;

static bool is_drawn(const ChartLine *line) {
    return line->curve && line->curve->count;
}

static Extent find_extent(const Chart *chart) {
    Extent extent = {INFINITY, -INFINITY, INFINITY, -INFINITY};
    for (const ChartLine *line = chart->lines; line < chart->lines + CHART_MAX_LINES; line++)
        for (size_t i = 0; is_drawn(line) && i < line->curve->count; i++) {
            const CurvePoint *point = &line->curve->points[i];
            extent = (Extent){fmin(extent.first_step, point->step), fmax(extent.last_step, line->curve->last.step),
                              fmin(extent.low, point->low), fmax(extent.high, point->high)};
        }
    return extent;
}

// 1, 2 or 5 times a power of ten, at least `size`.
static double round_tick(double size) {
    const double power = pow(10, floor(log10(size))), leading = size / power;
    return power * (leading <= 1 ? 1 : leading <= 2 ? 2 : leading <= 5 ? 5 : 10);
}

static Axis value_axis(double low, double high, Unit unit) {
    if ((unit == UNIT_LOSS || unit == UNIT_LABELS) && low > 0 && high > 20 * low) {
        const Axis axis = {floor(log10(low)), ceil(log10(high)), 1, true};
        return (Axis){axis.low, axis.high, ceil((axis.high - axis.low) / 5), true};
    }
    if (unit == UNIT_PLAIN || unit == UNIT_BYTES || high - low <= 5e-3 * fabs(high)) {
        low = fmin(low, 0);
        high = fmax(high, 0);
    }
    if (high <= low)
        high = low + 1;
    const double tick = unit == UNIT_BYTES ? exp2(ceil(log2((high - low) / 5))) : round_tick((high - low) / 5);
    const double slack = 1e-9; // so that rounding adds no tick
    return (Axis){floor(low / tick + slack) * tick, ceil(high / tick - slack) * tick, tick, false};
}

// A run that was started far into its schedule does not begin at 0, and its longer numbers get fewer ticks.
static Axis step_axis(double first, double last, bool by_epoch) {
    last = last > 0 ? last : 1;
    const double low = first > 0.5 * last && first < last ? first : 0;
    return (Axis){low, last, fmax(by_epoch ? 0 : 1, round_tick((last - low) / (low > 0 ? 2 : 5))), false};
}

static double across(const Axis *axis, double value) {
    return 100 * ((axis->logarithmic ? log10(value) : value) - axis->low) / (axis->high - axis->low);
}

static void print_ticks(FILE *out, const Axis *x, const Axis *y, Unit unit) {
    for (int i = 0; i < MAX_TICKS && y->low + i * y->tick <= y->high + y->tick / 100; i++) {
        const double level = (round(y->low / y->tick) + i) * y->tick;
        const double value = y->logarithmic ? pow(10, y->low + i * y->tick) : level, place = 100 - across(y, value);
        fprintf(out,
                "<line x2=\"100%%\" y1=\"%.1f%%\" y2=\"%.1f%%\"/><text class=\"y\" x=\"-5\" y=\"%.1f%%\">%s</text>",
                place, place, place, value_format(value, unit).text);
    }
    const double first = ceil(x->low / x->tick);
    for (int i = 0; i < MAX_TICKS && (first + i) * x->tick <= x->high; i++) {
        const double step = (first + i) * x->tick, place = across(x, step);
        fprintf(out,
                "<line x1=\"%.1f%%\" x2=\"%.1f%%\" y2=\"103%%\"/><text x=\"%.1f%%\" y=\"100%%\" dy=\"17\">%s</text>",
                place, place, place, value_format_digits(step, UNIT_PLAIN, 10).text);
    }
}

static void print_place(FILE *out, const Axis *x, const Axis *y, double step, double value) {
    fprintf(out, "%.1f,%.1f ", across(x, step), 100 - across(y, value));
}

// Merged points are a line through their means, in a band from their lowest to their highest value.
static void print_curve(FILE *out, const Curve *curve, const Axis *x, const Axis *y, const Chart *chart) {
    const CurvePoint *points = curve->points;
    fputs("<svg viewBox=\"0 0 100 100\" preserveAspectRatio=\"none\">", out);
    if (curve->halvings) {
        fputs("<polygon points=\"", out);
        for (size_t i = 0; i < curve->count; i++)
            print_place(out, x, y, points[i].step, points[i].high);
        for (size_t i = curve->count; i-- > 0;)
            print_place(out, x, y, points[i].step, points[i].low);
        fputs("\"/>", out);
    }
    fputs("<polyline points=\"", out);
    for (size_t i = 0; i < curve->count; i++)
        print_place(out, x, y, points[i].step, points[i].value);
    fputs("\"/></svg>", out);
    for (size_t i = 0; curve->count <= curve_capacity(curve) / POINTS_PER_DOT && i < curve->count; i++)
        fprintf(out, "<circle cx=\"%.1f%%\" cy=\"%.1f%%\" r=\"2.5\"><title>%s at %s %.*f</title></circle>",
                across(x, points[i].step), 100 - across(y, points[i].value),
                value_format(points[i].value, chart->unit).text, chart->by_epoch ? "epoch" : "step",
                chart->by_epoch ? 2 : 0, points[i].step);
}

static void print_legend(FILE *out, const Chart *chart, bool marked) {
    html_print(out, "<figcaption><b>", chart->title, "</b>");
    for (size_t i = 0; i < CHART_MAX_LINES; i++) {
        if (!is_drawn(&chart->lines[i]))
            continue;
        fprintf(out, " <span class=\"key c%zu d%zu\">", i % CHART_COLOURS, i / CHART_COLOURS);
        html_print(out, "<bdi>", chart->lines[i].name, "</bdi>");
        fprintf(out, ": %s</span>", value_format(chart->lines[i].curve->last.value, chart->unit).text);
    }
    if (marked)
        html_print(out, " <span class=\"key faint d2\">", chart->mark, "</span>");
    fputs("</figcaption>", out);
}

void chart_print(FILE *out, const Chart *chart) {
    const Extent extent = find_extent(chart);
    if (extent.low > extent.high)
        return;
    const Axis x = step_axis(extent.first_step, extent.last_step, chart->by_epoch);
    const Axis y = value_axis(extent.low, extent.high, chart->unit);
    const bool marked = chart->mark && chart->mark_step >= x.low && chart->mark_step <= x.high;
    fputs("<figure>", out);
    print_legend(out, chart, marked);
    html_print(out, "<div class=\"plot\"><div class=\"axis y\">",
               chart->unit == UNIT_LABELS ? "labels' units" : chart->title, y.logarithmic ? " (log scale)" : "");
    html_print(out, "</div><svg role=\"img\" aria-label=\"", chart->title, "\">");
    print_ticks(out, &x, &y, chart->unit);
    if (marked)
        fprintf(out, "<line class=\"faint d2\" x1=\"%.1f%%\" x2=\"%.1f%%\" y2=\"100%%\"/>",
                across(&x, chart->mark_step), across(&x, chart->mark_step));
    for (size_t i = 0; i < CHART_MAX_LINES; i++) {
        if (!is_drawn(&chart->lines[i]))
            continue;
        fprintf(out, "<g class=\"c%zu d%zu\">", i % CHART_COLOURS, i / CHART_COLOURS);
        html_print(out, "<title>", chart->lines[i].name, "</title>");
        print_curve(out, chart->lines[i].curve, &x, &y, chart);
        fputs("</g>", out);
    }
    fprintf(out, "</svg><div class=\"axis x\">%s</div></div></figure>\n", chart->by_epoch ? "epoch" : "step");
}
