#include "cli/commands/find_rate_plot.h"

#include <math.h>
#include <string.h>

enum { ROWS = 17, ROWS_PER_LABEL = 4, MOST_COLUMNS = 64, LABEL_WIDTH = 10 };

typedef struct {
    double first_rate;
    size_t decades, decade_columns, columns;
    double top, bottom; // losses
} Axes;

// The top leaves room above the starting loss; what explodes beyond it is cut off.
static Axes find_axes(const RateCurve *curve, const RateAdvice *advice) {
    const RatePoint *const points = curve->points;
    Axes axes = {.first_rate = points[0].rate, .bottom = points[advice->lowest].smoothed};
    axes.decades = (size_t)fmax(ceil(log10(points[curve->count - 1].rate / axes.first_rate) - 1e-9), 1);
    axes.decade_columns = (MOST_COLUMNS - 1) / axes.decades;
    axes.columns = axes.decades * axes.decade_columns + 1;
    double before = axes.bottom, highest = axes.bottom;
    for (size_t i = 0; i < curve->count; i++) {
        highest = fmax(highest, points[i].smoothed);
        before = i <= advice->lowest ? highest : before;
    }
    axes.top = fmin(highest, before + fmax(before - axes.bottom, 0.1 * before) / 3);
    if (axes.top - axes.bottom < 1e-3 * axes.top || axes.top == 0) // or the labels would all read alike
        axes.top = axes.bottom + (axes.bottom > 0 ? 1e-3 * axes.bottom : 1);
    return axes;
}

static double column_of(const Axes *axes, double rate) {
    return log10(rate / axes->first_rate) * (double)axes->decade_columns;
}

// Between points, the curve is a straight line.
static void draw_curve(char cells[ROWS][MOST_COLUMNS], const Axes *axes, const RateCurve *curve) {
    const RatePoint *const points = curve->points;
    const size_t last = curve->count - 1;
    const size_t end = (size_t)lround(column_of(axes, points[last].rate));
    const double step = column_of(axes, rate_curve_rate(curve, 1));
    for (size_t column = 0; column <= end; column++) {
        const double place = column == end ? (double)last : fmin((double)column / step, (double)last);
        const size_t left = (size_t)place;
        const double rise = points[min_size(left + 1, last)].smoothed - points[left].smoothed;
        const double loss = points[left].smoothed + (place - (double)left) * rise;
        const double row = round((axes->top - loss) / (axes->top - axes->bottom) * (ROWS - 1));
        cells[(size_t)fmin(fmax(row, 0), ROWS - 1)][column] = row < 0 ? '^' : '*';
    }
}

static void print_rows(FILE *out, char cells[ROWS][MOST_COLUMNS], const Axes *axes) {
    fprintf(out, "%*s\n", LABEL_WIDTH, "loss");
    for (size_t row = 0; row < ROWS; row++) {
        int length = (int)axes->columns;
        while (length && cells[row][length - 1] == ' ')
            length--;
        const double loss = axes->bottom + (axes->top - axes->bottom) * (double)(ROWS - 1 - row) / (ROWS - 1);
        if (row % ROWS_PER_LABEL == 0)
            fprintf(out, "%#*.4g +%.*s\n", LABEL_WIDTH, loss, length, cells[row]);
        else
            fprintf(out, "%*s |%.*s\n", LABEL_WIDTH, "", length, cells[row]);
    }
}

static void print_rate_axis(FILE *out, const Axes *axes) {
    fprintf(out, "%*s  ", LABEL_WIDTH, "");
    for (size_t column = 0; column < axes->columns; column++)
        fputc(column % axes->decade_columns ? '-' : '+', out);
    fputc('\n', out);
    int written = 0;
    for (size_t decade = 0; decade <= axes->decades; decade++) {
        char label[16];
        const int length = snprintf(label, sizeof label, "%g", axes->first_rate * pow(10, (double)decade));
        const int end = LABEL_WIDTH + 2 + (int)(decade * axes->decade_columns) + (length + 1) / 2;
        written += fprintf(out, "%*s", end - written, label);
    }
    fprintf(out, "\n%*s\n", LABEL_WIDTH + 8 + (int)axes->columns / 2, "learning rate");
}

void rate_plot_print(FILE *out, const RateCurve *curve, const RateAdvice *advice) {
    const Axes axes = find_axes(curve, advice);
    char cells[ROWS][MOST_COLUMNS];
    memset(cells, ' ', sizeof cells);
    const double suggested = advice->verdict == RATE_FOUND ? round(column_of(&axes, advice->rate)) : -1;
    for (size_t row = 0; suggested >= 0 && suggested < (double)axes.columns && row < ROWS; row++)
        cells[row][(size_t)suggested] = ':';
    draw_curve(cells, &axes, curve);
    print_rows(out, cells, &axes);
    print_rate_axis(out, &axes);
}
