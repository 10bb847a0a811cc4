// A figure's curves as SVG. Coordinates are percentages, so a chart fits any width while its text keeps its size.
#include "trainer/report/page.h"

#include "base/file.h"

#include <math.h>
#include <string.h>

enum { MAX_TICKS = 12, MARKED_POINTS = 40 };

static const char *const SERIES_NAMES[SERIES_COUNT] = {"train", "test", "averaged"};

// On a logarithmic axis, the three numbers are in units of log10(value).
typedef struct {
    double low, high, tick;
    bool logarithmic;
} Axis;

void html_print(FILE *out, const char *before, const char *text, const char *after) {
    fputs(before, out);
    for (; *text; text++) {
        if (strchr("&<>\"'", *text))
            fprintf(out, "&#%d;", *text);
        else
            fputc(*text, out);
    }
    fputs(after, out);
}

ValueText value_format(double value, Unit unit) {
    ValueText result;
    const double size = fabs(value);
    if (unit == UNIT_BYTES)
        snprintf(result.text, sizeof result.text, "%s", bytes_format((size_t)fmin(size, 1e18)).text);
    else if (unit == UNIT_SHARE)
        snprintf(result.text, sizeof result.text, "%.4g%%", 100 * value);
    else if (size >= 1e4 && size < 1e12)
        snprintf(result.text, sizeof result.text, "%.4g%s", value / (size < 1e6 ? 1e3 : 1e6), size < 1e6 ? "k" : "M");
    else
        snprintf(result.text, sizeof result.text, "%.4g", value);
    return result;
}

// 1, 2 or 5 times a power of ten, at least `size`.
static double round_tick(double size) {
    const double power = pow(10, floor(log10(size))), leading = size / power;
    return power * (leading <= 1 ? 1 : leading <= 2 ? 2 : leading <= 5 ? 5 : 10);
}

static Axis value_axis(const Figure *figure) {
    double low = INFINITY, high = -INFINITY;
    for (const Curve *curve = figure->curves; curve < figure->curves + SERIES_COUNT; curve++) {
        low = curve->count ? fmin(low, curve->least.value) : low;
        high = curve->count ? fmax(high, curve->most.value) : high;
    }
    if (figure->unit == UNIT_LOSS && low > 0 && high > 20 * low) {
        const Axis axis = {floor(log10(low)), ceil(log10(high)), 1, true};
        return (Axis){axis.low, axis.high, ceil((axis.high - axis.low) / 5), true};
    }
    if (figure->unit == UNIT_PLAIN || figure->unit == UNIT_BYTES || high - low <= 1e-3 * fabs(high))
        low = fmin(low, 0);
    if (high <= low)
        high = low + 1;
    const double tick = figure->unit == UNIT_BYTES ? exp2(ceil(log2((high - low) / 5))) : round_tick((high - low) / 5);
    return (Axis){floor(low / tick) * tick, ceil(high / tick) * tick, tick, false};
}

static Axis step_axis(const Figure *figure) {
    double first = INFINITY, last = 1;
    for (const Curve *curve = figure->curves; curve < figure->curves + SERIES_COUNT; curve++) {
        first = curve->count ? fmin(first, curve->points[0].step) : first;
        last = fmax(last, curve->last.step);
    }
    // A run that was started far into its schedule does not begin at 0.
    const double low = first > 0.5 * last && first < last ? first : 0;
    return (Axis){low, last, fmax(1, round_tick((last - low) / 5)), false};
}

static double across(const Axis *axis, double value) {
    return 100 * ((axis->logarithmic ? log10(value) : value) - axis->low) / (axis->high - axis->low);
}

static void print_axes(FILE *out, const Axis *x, const Axis *y, Unit unit) {
    for (int i = 0; i < MAX_TICKS && y->low + i * y->tick <= y->high + y->tick / 100; i++) {
        const double level = (round(y->low / y->tick) + i) * y->tick;
        const double value = y->logarithmic ? pow(10, y->low + i * y->tick) : level, place = 100 - across(y, value);
        fprintf(out,
                "<line x2=\"100%%\" y1=\"%.1f%%\" y2=\"%.1f%%\"/><text class=\"y\" x=\"-6\" y=\"%.1f%%\">%s</text>",
                place, place, place, value_format(value, unit).text);
    }
    const double first = ceil(x->low / x->tick);
    for (int i = 0; i < MAX_TICKS && (first + i) * x->tick <= x->high; i++)
        fprintf(out, "<text x=\"%.1f%%\" y=\"100%%\" dy=\"17\">%s</text>", across(x, (first + i) * x->tick),
                value_format((first + i) * x->tick, UNIT_PLAIN).text);
}

static void print_place(FILE *out, const Axis *x, const Axis *y, double step, double value) {
    fprintf(out, "%.1f,%.1f ", across(x, step), 100 - across(y, value));
}

// Merged points are a line through their means, in a band from their lowest to their highest value.
static void print_curve(FILE *out, const Curve *curve, const Axis *x, const Axis *y, Unit unit) {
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
    for (size_t i = 0; curve->count <= MARKED_POINTS && i < curve->count; i++)
        fprintf(out, "<circle cx=\"%.1f%%\" cy=\"%.1f%%\" r=\"2.5\"><title>%s at step %.0f</title></circle>",
                across(x, points[i].step), 100 - across(y, points[i].value), value_format(points[i].value, unit).text,
                points[i].step);
}

void chart_print(FILE *out, const Figure *figure) {
    const Curve *curves = figure->curves;
    if (curves[SERIES_TRAIN].count + curves[SERIES_TEST].count + curves[SERIES_AVERAGED].count == 0)
        return;
    html_print(out, "<figure><figcaption><b>", figure->title, "</b>");
    for (size_t i = 0; i < SERIES_COUNT; i++)
        if (curves[i].count)
            fprintf(out, " <span class=\"%s\">%s %s</span>", SERIES_NAMES[i], SERIES_NAMES[i],
                    value_format(curves[i].last.value, figure->unit).text);
    fputs("</figcaption><div class=\"plot\"><svg role=\"img\" aria-label=\"Curves by step\">", out);
    const Axis x = step_axis(figure), y = value_axis(figure);
    print_axes(out, &x, &y, figure->unit);
    for (size_t i = 0; i < SERIES_COUNT; i++) {
        if (curves[i].count == 0)
            continue;
        fprintf(out, "<g class=\"%s\">", SERIES_NAMES[i]);
        print_curve(out, &curves[i], &x, &y, figure->unit);
        fputs("</g>", out);
    }
    fputs("</svg></div></figure>\n", out);
}
