#include "trainer/report/page.h"

#include "base/file.h"
#include "trainer/folder/run_folder.h"
#include "trainer/report/batch_view.h"
#include "trainer/report/chart.h"
#include "trainer/report/notes.h"
#include "trainer/report/test_view.h"

#include <string.h>
#include <time.h>

#define OUTCOME_START "<p class=\"outcome "

enum { SHOWN_SECTIONS = 300, SHOWN_CONFIG_BYTES = 48 << 10, SHOWN_OUTCOME_BYTES = 2000 };

const char *const page_state_names[] = {"unknown", "running", "finished", "stopped", "failed"};

// By the first word of an outcome.
static PageState state_of(const char *outcome) {
    for (PageState state = PAGE_RUNNING; state < PAGE_FAILED; state++)
        if (strncmp(outcome, page_state_names[state], strlen(page_state_names[state])) == 0)
            return state;
    return PAGE_FAILED;
}

PageState page_state(const char *folder) {
    char start[32768];
    file_read_start(run_folder_path(folder, REPORT_NAME).text, start, sizeof start);
    const char *outcome = strstr(start, HTML_TITLE_END) ? strstr(start, OUTCOME_START) : NULL;
    return outcome ? state_of(outcome + strlen(OUTCOME_START)) : PAGE_MISSING;
}

static void print_heading(FILE *out, const Page *page, const char *outcome) {
    html_begin(out, page->setup.folder, !outcome);
    outcome = outcome ? outcome : page_state_names[PAGE_RUNNING];
    fprintf(out, OUTCOME_START "%s\">", page_state_names[state_of(outcome)]);
    html_print_text(out, outcome, SHOWN_OUTCOME_BYTES);
    const time_t now = time(NULL);
    struct tm local;
    char date[64] = "";
    if (localtime_r(&now, &local))
        strftime(date, sizeof date, "%Y-%m-%d %H:%M:%S %Z", &local);
    fprintf(out, "</p>\n<p class=\"faint\">As of %s", date);
    html_print(out, page->setup.device ? ", on " : "", page->setup.device, "</p>\n");
}

// The newest test's figure and the best; or training's, where there is no test.
static void print_tile(FILE *out, const Figure *figure) {
    const bool tested = figure->curves[SERIES_TEST].count > 0;
    const Curve *curve = &figure->curves[tested ? SERIES_TEST : SERIES_TRAIN];
    if (curve->count == 0 || strcmp(figure->field, "learning_rate") == 0)
        return;
    html_print(out,
               !figure->judges ? "<div><dt>"
               : tested        ? "<div><dt>test "
                               : "<div><dt>train ",
               figure->title, "</dt><dd>");
    fputs(value_format(curve->last.value, figure->unit).text, out);
    const CurvePoint *best = figure->judges && !figure->rises ? &curve->least : &curve->most;
    if (tested || figure->unit == UNIT_BYTES)
        fprintf(out, "<small>%s %s at step %s</small>", tested ? "best" : "most",
                value_format(best->value, figure->unit).text, count_format(best->step).text);
    fputs("</dd></div>\n", out);
}

static void print_tiles(FILE *out, const Page *page) {
    const History *history = &page->history;
    fprintf(out, "<dl>\n<div><dt>step</dt><dd>%s<small>", count_format(history->step).text);
    if (page->setup.total_steps)
        fprintf(out, "of %s; ", count_format((double)page->setup.total_steps).text);
    fprintf(out, "epoch %.4g</small></dd></div>\n", history->epoch);
    fprintf(out, "<div><dt>time</dt><dd>%s</dd></div>\n", duration_format(history->seconds).text);
    for (size_t i = 0; i < history->figure_count; i++)
        print_tile(out, &history->figures[i]);
    fputs("</dl>\n", out);
}

static void print_charts(FILE *out, const History *history, const json_t *best) {
    fputs("<div class=\"charts\">\n", out);
    for (const Figure *figure = history->figures; figure < history->figures + history->figure_count; figure++) {
        Chart chart = {.title = figure->title,
                       .unit = figure->unit,
                       .mark = best && figure->judges ? "best" : NULL,
                       .mark_step = json_number_of(best, "step")};
        for (Series series = 0; series < SERIES_COUNT; series++)
            chart.lines[series] = (ChartLine){series_names[series], &figure->curves[series]};
        chart_print(out, &chart);
    }
    fputs("</div>\n", out);
}

// A row for each section, with the sums of the layers that it expands into.
static void print_layers(FILE *out, const Net *net) {
    fputs("<section><h2>Layers</h2>\n<div class=\"card\"><table class=\"list\">"
          "<tr><th class=\"name\">Name</th><th>Type</th><th>Output</th><th>Parameters</th><th>Forward FLOP</th></tr>\n",
          out);
    double parameters = 0, flops = 0;
    size_t rows = 0;
    for (const Layer *layer = net->layers, *end = layer + net->layer_count; layer < end; layer++) {
        parameters += (double)layer_parameter_count(net, layer);
        flops += layer->flops;
        if (layer + 1 < end && layer[1].section == layer->section)
            continue;
        if (rows++ == SHOWN_SECTIONS) {
            fputs("<tr><td class=\"name\">&hellip;</td></tr>\n", out);
            break;
        }
        html_print(out, "<tr><td class=\"name\">", layer->section ? layer->section->name : "data", "</td>");
        html_print(out, "<td>", layer->section ? config_value(layer->section, "type") : "", "</td><td>");
        if (!layer_is_head(layer))
            fprintf(out, "%zu&times;%zu&times;%zu", layer->shape.c, layer->shape.h, layer->shape.w);
        fprintf(out, "</td><td>%s</td><td>%s</td></tr>\n", parameters > 0 ? count_format(parameters).text : "",
                flops > 0 ? count_format(flops).text : "");
        parameters = flops = 0;
    }
    fprintf(out,
            "<tr><th class=\"name\">Total</th><th></th><th></th><th>%s</th><th>%s</th></tr></table></div></section>\n",
            count_format((double)net->parameter_count).text, count_format(net->flops).text);
}

void page_print(FILE *out, const Page *page, const char *outcome) {
    const json_t *best = notes_best_test(page->notes, page->setup.folder);
    print_heading(out, page, outcome);
    print_tiles(out, page);
    print_charts(out, &page->history, best);
    test_view_print(out, best ? best : notes_newest_test(page->notes), best != NULL,
                    page->history.figures[0].curves[SERIES_AVERAGED].count > 0);
    batch_view_print(out, json_object_get(page->notes, "batch"));
    print_layers(out, page->setup.net);
    fputs("<details><summary>Config</summary><pre class=\"card\">", out);
    html_print_text(out, page->setup.config_text, SHOWN_CONFIG_BYTES);
    fputs("</pre></details>\n", out);
    html_end(out);
}
