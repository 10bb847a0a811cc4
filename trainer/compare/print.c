#include "trainer/compare/print.h"

#include "formats/json_fields.h"
#include "trainer/compare/grid.h"
#include "trainer/report/chart.h"

#include <float.h>
#include <math.h>

enum { SHOWN_KEYS = 60, MAX_REMARKS = 4 };

typedef struct {
    Grid figures, keys;
    const char *remarks[MAX_REMARKS + 1]; // on the figures; ends with NULL
    char keys_title[96];
} Tables;

// Whether the run's figure is the best, among runs that can be compared and are not all equal.
static bool leads(const RunComparison *comparison, const RunSummary *run, const Figure *figure) {
    const double sign = figure->rises ? 1 : -1, value = sign * run_summary_best(run, figure->field);
    bool beats_one = false;
    for (const RunSummary *other = comparison->runs; other < comparison->runs + comparison->run_count; other++) {
        const double other_value = sign * run_summary_best(other, figure->field);
        if (other_value > value)
            return false;
        beats_one |= other_value < value;
    }
    return beats_one && comparison->test_set_count == 1;
}

static void add_value(Grid *grid, const char *mark, double value, Unit unit) {
    grid_add(grid, "%s%s", mark, isnan(value) ? "-" : value_format(value, unit).text);
}

static void add_progress(Grid *grid, const RunComparison *comparison) {
    grid_add(grid, "run");
    for (const RunSummary *run = comparison->runs; run < comparison->runs + comparison->run_count; run++)
        grid_add(grid, "%s", run->folder);
    grid_add(grid, "state");
    for (const RunSummary *run = comparison->runs; run < comparison->runs + comparison->run_count; run++)
        grid_add(grid, "%s", run->state);
    grid_add(grid, "step");
    for (const RunSummary *run = comparison->runs; run < comparison->runs + comparison->run_count; run++)
        grid_add(grid, "%s", count_format((double)run->step).text);
    grid_add(grid, "time");
    for (const RunSummary *run = comparison->runs; run < comparison->runs + comparison->run_count; run++)
        grid_add(grid, "%s", duration_format(run->history.seconds).text);
    grid_add(grid, "train loss");
    for (const RunSummary *run = comparison->runs; run < comparison->runs + comparison->run_count; run++)
        add_value(grid, "", monitor_figure((Monitor){.name = "loss"}, run->train_line), UNIT_LOSS);
}

static void add_best_tests(Grid *grid, const RunComparison *comparison) {
    grid_add(grid, "best at");
    for (const RunSummary *run = comparison->runs; run < comparison->runs + comparison->run_count; run++)
        grid_add(grid, "%s", run->best_line ? count_format(json_number_of(run->best_line, "step")).text : "-");
    grid_add(grid, "after");
    for (const RunSummary *run = comparison->runs; run < comparison->runs + comparison->run_count; run++)
        grid_add(grid, "%s", run->best_line ? duration_format(json_number_of(run->best_line, "seconds")).text : "-");
    for (size_t i = 0; comparison->figures[i]->judges; i++) {
        const Figure *figure = comparison->figures[i];
        grid_add(grid, "%s%s", i ? "" : "test ", figure->title);
        for (const RunSummary *run = comparison->runs; run < comparison->runs + comparison->run_count; run++)
            add_value(grid, leads(comparison, run, figure) ? "*" : "", run_summary_best(run, figure->field),
                      figure->unit);
    }
    if (comparison->test_set_count < 2)
        return;
    grid_add(grid, "test set");
    for (size_t i = 0; i < comparison->run_count; i++)
        add_value(grid, "", comparison->test_sets[i] ? (double)comparison->test_sets[i] : NAN, UNIT_PLAIN);
}

// The length of the folder with which the key's values all start, if they are paths.
static size_t common_folder(const RunComparison *comparison, ConfigKey key) {
    const char *first = NULL;
    size_t length = 0;
    for (const RunSummary *run = comparison->runs; run < comparison->runs + comparison->run_count; run++) {
        const char *value = differences_value(run, key);
        if (!value)
            continue;
        if (!first)
            length = *value == '/' ? (size_t)(strrchr(value, '/') - value) : 0;
        first = first ? first : value;
        while (length > 0 && strncmp(first, value, length + 1) != 0)
            length = (size_t)((const char *)memrchr(first, '/', length) - first);
    }
    return length;
}

// A rate that --batch-size scaled has all the digits of a double.
static void add_key_value(Grid *grid, const char *value, size_t cut) {
    char *end = NULL;
    const double number = value ? strtod(value, &end) : 0;
    if (value && !*end && strchr(value, '.') && strlen(value) > DBL_DIG)
        grid_add(grid, "%.6g", number);
    else
        grid_add(grid, "%s%s", value && cut ? "..." : "", value ? value + cut : "-");
}

static void add_keys(Tables *tables, const RunComparison *comparison) {
    Grid *grid = &tables->keys;
    grid_add(grid, "%s", "");
    for (const RunSummary *run = comparison->runs; run < comparison->runs + comparison->run_count; run++)
        grid_add(grid, "%s", run->folder);
    for (const ConfigKey *key = comparison->keys; key < comparison->keys + min_size(comparison->key_count, SHOWN_KEYS);
         key++) {
        const size_t cut = common_folder(comparison, *key);
        grid_add(grid, "%s.%s", key->section, key->key);
        for (const RunSummary *run = comparison->runs; run < comparison->runs + comparison->run_count; run++)
            add_key_value(grid, differences_value(run, *key), cut);
    }
    if (comparison->key_count > SHOWN_KEYS)
        snprintf(tables->keys_title, sizeof tables->keys_title,
                 "The first %d of %zu keys that differ; --json gives all", SHOWN_KEYS, comparison->key_count);
    else
        snprintf(tables->keys_title, sizeof tables->keys_title,
                 comparison->key_count ? "Keys that differ" : "No key differs");
}

static void add_remarks(Tables *tables, const RunComparison *comparison) {
    bool marked = false, averaged = false, unnoted = false;
    size_t tested = 0;
    for (const RunSummary *run = comparison->runs; run < comparison->runs + comparison->run_count; run++) {
        for (size_t i = 0; comparison->figures[i]->judges; i++)
            marked |= leads(comparison, run, comparison->figures[i]);
        tested += run->best_line != NULL;
        averaged |= run->best_line && run->monitor.averaged;
        unnoted |= run->best_line && !run->records;
    }
    const char **remark = tables->remarks;
    if (comparison->test_set_count > 1)
        *remark++ = "These runs were tested on different data: figures from different test sets cannot be compared.";
    if (unnoted && tested > 1)
        *remark++ = "Not every run noted its test records, so the test data is judged by its paths.";
    if (averaged)
        *remark++ = "A run that monitors its averaged weights shows their figures.";
    if (marked)
        *remark = "* marks the best of a column.";
}

// Call tables_free whatever happened.
static bool tables_make(Tables *tables, const RunComparison *comparison) {
    *tables = (Tables){.figures.rows = comparison->run_count + 1, .keys.rows = comparison->run_count + 1};
    add_progress(&tables->figures, comparison);
    if (comparison->test_set_count)
        add_best_tests(&tables->figures, comparison);
    add_keys(tables, comparison);
    add_remarks(tables, comparison);
    return !tables->figures.failed && !tables->keys.failed;
}

static void tables_free(Tables *tables) {
    grid_free(&tables->figures);
    grid_free(&tables->keys);
}

bool comparison_print_text(FILE *out, const RunComparison *comparison, Error *error) {
    Tables tables;
    bool ok = tables_make(&tables, comparison) && grid_print_text(out, &tables.figures, false);
    for (const char *const *remark = tables.remarks; ok && *remark; remark++)
        fprintf(out, "%s\n", *remark);
    if (ok && comparison->run_count > 1)
        fprintf(out, "\n%s%s\n", tables.keys_title, comparison->key_count ? ":" : ".");
    ok = ok && (!comparison->key_count || grid_print_text(out, &tables.keys, true));
    tables_free(&tables);
    return ok || fail_memory(error);
}

// The legend leaves out the folder that holds all the runs.
static size_t shared_start(const RunComparison *comparison) {
    const char *first = comparison->runs[0].folder, *slash = strrchr(first, '/');
    const size_t length = slash ? (size_t)(slash - first) + 1 : 0;
    for (const RunSummary *run = comparison->runs; run < comparison->runs + comparison->run_count; run++)
        if (strncmp(first, run->folder, length) != 0)
            return 0;
    return length;
}

static void print_chart(FILE *out, const RunComparison *comparison, const Figure *model, Series series) {
    char title[NET_MAX_NAME + 32];
    snprintf(title, sizeof title, "%s%s%s", model->judges ? series_names[series] : "", model->judges ? " " : "",
             model->title);
    Chart chart = {.title = title, .unit = model->unit, .by_epoch = comparison->by_epoch};
    for (size_t i = 0; i < min_size(comparison->run_count, CHART_MAX_LINES); i++) {
        const RunSummary *run = &comparison->runs[i];
        const Figure *figure = history_figure(&run->history, model->field);
        chart.lines[i] = (ChartLine){run->folder + shared_start(comparison), figure ? &figure->curves[series] : NULL};
    }
    chart_print(out, &chart);
}

static void print_charts(FILE *out, const RunComparison *comparison) {
    static const Series order[] = {SERIES_TEST, SERIES_AVERAGED, SERIES_TRAIN};
    fputs("<h2>Curves</h2>\n<p class=\"faint\">A legend gives each curve's last value.", out);
    fputs(comparison->by_epoch ? " The batch sizes differ, so the curves go by epochs." : "", out);
    fputs("</p>\n<div class=\"charts\">\n", out);
    for (size_t k = 0; k < LENGTH(order); k++)
        for (size_t i = 0; i < comparison->figure_count; i++)
            print_chart(out, comparison, comparison->figures[i], order[k]);
    fputs("</div>\n", out);
}

bool comparison_print_page(FILE *out, const RunComparison *comparison, Error *error) {
    Tables tables;
    const bool ok = tables_make(&tables, comparison);
    if (ok) {
        html_begin(out, "Runs compared", false);
        grid_print_html(out, &tables.figures, false);
        for (const char *const *remark = tables.remarks; *remark; remark++)
            fprintf(out, "<p class=\"%s\">%s</p>\n",
                    remark == tables.remarks && comparison->test_set_count > 1 ? "outcome failed" : "faint", *remark);
        if (comparison->run_count > 1)
            fprintf(out, "<h2>%s</h2>\n", tables.keys_title);
        if (comparison->key_count)
            grid_print_html(out, &tables.keys, true);
        print_charts(out, comparison);
        html_end(out);
    }
    tables_free(&tables);
    return ok || fail_memory(error);
}
