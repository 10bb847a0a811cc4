#include "trainer/report/page.h"

#include <inttypes.h>
#include <math.h>
#include <string.h>
#include <time.h>

static const char HEAD[] =
    "<!DOCTYPE html>\n<html lang=\"en\"><head><meta charset=\"utf-8\">\n"
    "<meta name=\"viewport\" content=\"width=device-width, initial-scale=1\">\n"
    "<meta http-equiv=\"Content-Security-Policy\" content=\"default-src 'none'; style-src 'unsafe-inline'\">\n"
    "<style>\n"
    ":root{color-scheme:light dark;--page:#f4f5f7;--card:#fff;--ink:#1b1f24;--faint:#5b6470;--rule:#e1e4e8;"
    "--train:#1f6feb;--test:#c2410c;--averaged:#15803d}\n"
    "@media(prefers-color-scheme:dark){:root{--page:#0f1216;--card:#191d23;--ink:#e6e9ed;--faint:#9aa4b1;"
    "--rule:#2e343d;--train:#6cb0ff;--test:#fb923c;--averaged:#4ade80}}\n"
    "body{font:15px/1.45 system-ui,sans-serif;background:var(--page);color:var(--ink);max-width:1240px;margin:0 auto;"
    "padding:16px}\n"
    "h1{font-size:22px;margin:8px 0 4px}h2{font-size:17px;margin:28px 0 8px}p{margin:4px 0}\n"
    "h1,p,dt,figcaption{overflow-wrap:anywhere}small,dt,.faint{color:var(--faint)}\n"
    "dl,.charts{display:grid;gap:12px;margin:16px 0}\n"
    "dl{grid-template-columns:repeat(auto-fit,minmax(150px,1fr))}dt{font-size:13px}\n"
    "dd{margin:0;font-size:22px;font-weight:600}dd small{display:block;font-size:12px;font-weight:400}\n"
    ".charts{grid-template-columns:repeat(auto-fill,minmax(min(100%,360px),1fr))}\n"
    "dl div,figure,.card{background:var(--card);border:1px solid var(--rule);border-radius:8px;padding:10px 14px;"
    "margin:0}\n"
    ".card{overflow-x:auto}figcaption span{font-size:13px;margin-left:8px;white-space:nowrap}\n"
    ".train{color:var(--train)}.test{color:var(--test)}.averaged{color:var(--averaged)}\n"
    ".outcome{border-left:4px solid;padding-left:8px;font-weight:700}\n"
    ".running,.stopped{color:var(--train)}.finished{color:var(--averaged)}.failed{color:var(--test)}\n"
    ".tables{display:flex;flex-wrap:wrap;gap:0 12px}section{flex:1 1 auto;min-width:0}.card p{margin-bottom:8px}\n"
    ".plot{padding:14px 14px 22px 62px}\n"
    ".plot>svg{display:block;width:100%;height:170px}svg{overflow:visible!important}\n"
    "line{stroke:var(--rule)}text{font-size:11px;fill:var(--faint);text-anchor:middle}\n"
    "text.y{text-anchor:end;dominant-baseline:middle}circle{fill:currentColor}polygon{fill:currentColor;opacity:.2}\n"
    "polyline{fill:none;stroke:currentColor;stroke-width:1.6;stroke-linejoin:round;vector-effect:non-scaling-stroke}\n"
    "table{border-collapse:collapse;font-size:13px;font-variant-numeric:tabular-nums;white-space:nowrap}\n"
    "th,td{padding:4px 10px;text-align:right}.list{width:100%}.list tr+tr{border-top:1px solid var(--rule)}\n"
    ".list :is(th,td):nth-child(-n+2){text-align:left}\n"
    ".matrix td{text-align:center;padding:4px 6px;min-width:24px;border:1px solid var(--rule)}\n"
    ".matrix thead th{text-align:center}.matrix thead .long{writing-mode:vertical-rl;text-align:end}\n"
    "summary{margin:28px 0 8px;font-size:17px;font-weight:700;cursor:pointer}pre{font-size:13px}\n"
    "</style>\n";

// "431,080".
static ValueText grouped(double number) {
    char digits[24];
    const int length = snprintf(digits, sizeof digits, "%.0f", fmin(number, 1e18));
    ValueText result = {""};
    for (int i = 0, used = 0; i < length; i++) {
        if (i > 0 && (length - i) % 3 == 0)
            result.text[used++] = ',';
        result.text[used++] = digits[i];
    }
    return result;
}

// The class that colours an outcome.
static const char *outcome_class(const char *outcome) {
    static const char *const sound[] = {"running", "finished", "stopped"};
    for (size_t i = 0; i < LENGTH(sound); i++)
        if (strncmp(outcome, sound[i], strlen(sound[i])) == 0)
            return sound[i];
    return "failed";
}

static void print_heading(FILE *out, const Page *page, const char *outcome) {
    fputs(HEAD, out);
    if (!outcome) {
        fputs("<meta http-equiv=\"refresh\" content=\"30\">\n", out);
        outcome = "running";
    }
    html_print(out, "<title>", page->setup.folder, PAGE_TITLE_END "</head><body>\n");
    html_print(out, "<h1>", page->setup.folder, "</h1>\n");
    fprintf(out, "<p class=\"outcome %s\">", outcome_class(outcome));
    html_print(out, "", outcome, "</p>\n");
    const time_t now = time(NULL);
    struct tm local;
    char date[64] = "";
    if (localtime_r(&now, &local))
        strftime(date, sizeof date, "%Y-%m-%d %H:%M:%S %Z", &local);
    fprintf(out, "<p class=\"faint\">As of %s", date);
    html_print(out, ", on ", page->setup.device, "</p>\n");
}

// The newest test's figure and the best; or training's, where there is no test.
static void print_tile(FILE *out, const Figure *figure) {
    const bool judged = figure->unit == UNIT_LOSS || figure->unit == UNIT_SHARE;
    const bool tested = judged && figure->curves[SERIES_TEST].count > 0;
    const Curve *curve = &figure->curves[tested ? SERIES_TEST : SERIES_TRAIN];
    if (curve->count == 0 || strcmp(figure->field, "learning_rate") == 0)
        return;
    html_print(out, !judged ? "<div><dt>" : tested ? "<div><dt>test " : "<div><dt>train ", figure->title, "</dt><dd>");
    fputs(value_format(curve->last.value, figure->unit).text, out);
    const CurvePoint *best = figure->unit == UNIT_LOSS ? &curve->least : &curve->most;
    if (tested || figure->unit == UNIT_BYTES)
        fprintf(out, "<small>%s %s at step %s</small>", tested ? "best" : "most",
                value_format(best->value, figure->unit).text, grouped(best->step).text);
    fputs("</dd></div>\n", out);
}

static void print_tiles(FILE *out, const Page *page) {
    fprintf(out, "<dl>\n<div><dt>step</dt><dd>%s<small>", grouped(page->step).text);
    if (page->setup.total_steps)
        fprintf(out, "of %s; ", grouped((double)page->setup.total_steps).text);
    fprintf(out, "epoch %.3g</small></dd></div>\n", page->epoch);
    fprintf(out, "<div><dt>time</dt><dd>%.0f:%02.0f:%02.0f</dd></div>\n", floor(page->seconds / 3600),
            floor(fmod(page->seconds, 3600) / 60), floor(fmod(page->seconds, 60)));
    for (size_t i = 0; i < page->figure_count; i++)
        print_tile(out, &page->figures[i]);
    fputs("</dl>\n", out);
}

// `markup` opens the cell. A class without a name shows its number.
static void print_class(FILE *out, const Page *page, const char *markup, size_t label, const char *end) {
    const char *name = data_class_name(page->setup.data, label);
    if (name)
        html_print(out, markup, name, end);
    else
        fprintf(out, "%s%zu%s", markup, label, end);
}

static void print_matrix_row(FILE *out, const Page *page, size_t label) {
    const size_t classes = page->confusion.classes;
    const uint32_t *counts = page->confusion.matrix + label * classes;
    double total = 0;
    for (size_t i = 0; i < classes; i++)
        total += counts[i];
    print_class(out, page, "<tr><th>", label, "</th>");
    for (size_t i = 0; i < classes; i++) {
        if (counts[i])
            fprintf(out, "<td style=\"background:rgba(%s,%.2f)\">%" PRIu32 "</td>",
                    i == label ? "34,160,90" : "235,90,40", 0.05 + 0.5 * sqrt(counts[i] / total), counts[i]);
        else
            fputs("<td></td>", out);
    }
    fprintf(out, "<th>%s</th></tr>\n", total > 0 ? value_format(counts[label] / total, UNIT_SHARE).text : "");
}

static void print_matrix(FILE *out, const Page *page) {
    fputs("<section><h2>Confusion matrix</h2>\n<div class=\"card\">"
          "<p class=\"faint\">The newest test: labels down, predictions across.</p>\n<table "
          "class=\"matrix\"><thead><tr><th></th>",
          out);
    for (size_t i = 0; i < page->confusion.classes; i++) {
        const char *name = data_class_name(page->setup.data, i);
        print_class(out, page, name && strlen(name) > 4 ? "<th class=\"long\">" : "<th>", i, "</th>");
    }
    fputs("<th>right</th></tr></thead>\n", out);
    for (size_t label = 0; label < page->confusion.classes; label++)
        print_matrix_row(out, page, label);
    fputs("</table></div></section>\n", out);
}

static void print_mistakes(FILE *out, const Page *page) {
    fprintf(out,
            "<section><h2>Confusion</h2>\n<div class=\"card\">"
            "<p class=\"faint\">The newest test's commonest mistakes among %zu classes.</p>\n<table class=\"list\">"
            "<tr><th>Label</th><th>Taken for</th><th>Records</th><th>Of the label's</th></tr>\n",
            page->confusion.classes);
    for (size_t i = 0; i < page->confusion.mistake_count; i++) {
        const Mistake *mistake = &page->confusion.mistakes[i];
        print_class(out, page, "<tr><td>", mistake->label, "</td>");
        print_class(out, page, "<td>", mistake->prediction, "</td>");
        fprintf(out, "<td>%" PRIu32 "</td><td>%s</td></tr>\n", mistake->count,
                value_format(mistake->count / (double)mistake->label_total, UNIT_SHARE).text);
    }
    fputs("</table></div></section>\n", out);
}

// A row for each section, with the sums of the layers that it expands into.
static void print_layers(FILE *out, const Net *net) {
    fputs("<section><h2>Layers</h2>\n<div class=\"card\"><table class=\"list\">"
          "<tr><th>Name</th><th>Type</th><th>Output</th><th>Parameters</th><th>Forward FLOP</th></tr>\n",
          out);
    double parameters = 0, flops = 0;
    for (const Layer *layer = net->layers, *end = layer + net->layer_count; layer < end; layer++) {
        parameters += (double)layer_parameter_count(net, layer);
        flops += layer->flops;
        if (layer + 1 < end && layer[1].section == layer->section)
            continue;
        html_print(out, "<tr><td>", layer->section ? layer->section->name : "data", "</td>");
        html_print(out, "<td>", layer->section ? config_value(layer->section, "type") : "", "</td><td>");
        if (!layer_is_head(layer))
            fprintf(out, "%zu&times;%zu&times;%zu", layer->shape.c, layer->shape.h, layer->shape.w);
        fprintf(out, "</td><td>%s</td><td>%s</td></tr>\n", parameters > 0 ? grouped(parameters).text : "",
                flops > 0 ? grouped(flops).text : "");
        parameters = flops = 0;
    }
    fprintf(out, "<tr><th>Total</th><th></th><th></th><th>%s</th><th>%s</th></tr></table></div></section>\n",
            grouped((double)net->parameter_count).text, grouped(net->flops).text);
}

void page_print(FILE *out, const Page *page, const char *outcome) {
    print_heading(out, page, outcome);
    print_tiles(out, page);
    fputs("<div class=\"charts\">\n", out);
    for (size_t i = 0; i < page->figure_count; i++)
        chart_print(out, &page->figures[i]);
    fputs("</div>\n<div class=\"tables\">\n", out);
    if (page->confusion.mistake_count)
        print_mistakes(out, page);
    else if (page->confusion.classes && page->confusion.classes <= MATRIX_CLASSES)
        print_matrix(out, page);
    print_layers(out, page->setup.net);
    html_print(out, "</div>\n<details><summary>Config</summary><pre class=\"card\">", page->setup.config_text,
               "</pre></details>\n</body></html>\n");
}
