// Prints what test_view.c made.
#include "trainer/report/html.h"
#include "trainer/report/image_view.h"
#include "trainer/report/test_view.h"

#include <math.h>

enum { SHORT_NAME = 3 }; // bytes that fit above a column of the matrix

static double number_at(const json_t *array, size_t index) {
    return json_number_value(json_array_get(array, index));
}

static const char *text_at(const json_t *array, size_t index) {
    return json_string_value(json_array_get(array, index));
}

static bool counts_pixels(const json_t *view) {
    return json_object_get(view, "pixels") != NULL;
}

static void begin_table(FILE *out, const json_t *view, const json_t *rows, const char *title, const char *worst_by) {
    const double total = json_number_of(view, "total");
    fprintf(out, "<section><h3>%s</h3>\n<div class=\"card\">", title);
    if (total > (double)json_array_size(rows))
        fprintf(out, "<p class=\"faint\">The %zu worst of %s, by %s. <code>ctrain test --json</code> gives all.</p>",
                json_array_size(rows), count_format(total).text, worst_by);
    else if (total > FEW_CLASSES)
        fprintf(out, "<p class=\"faint\">The worst first, by %s.</p>", worst_by);
    fprintf(out, "<table class=\"list%s\">", counts_pixels(view) ? " masks" : "");
}

static ValueText amount_format(double count, bool pixels) {
    return pixels ? value_format(count, UNIT_PLAIN) : count_format(count);
}

static void print_classes(FILE *out, const json_t *view, const json_t *rows) {
    const bool pixels = counts_pixels(view);
    begin_table(out, view, rows, "Classes", pixels ? "IoU" : "F1");
    fprintf(out, "<tr><th class=\"name\">Class</th><th>%s</th><th>Precision</th><th>Recall</th><th>F1</th>%s</tr>\n",
            pixels ? "Pixels" : "Count", pixels ? "<th>IoU</th>" : "");
    for (size_t i = 0; i < json_array_size(rows); i++) {
        const json_t *row = json_array_get(rows, i);
        html_print(out, "<tr><td class=\"name\"><div>", text_at(row, 0), "</div></td>");
        fprintf(out, "<td>%s</td>", amount_format(number_at(row, 1), pixels).text);
        for (size_t k = 2; k < json_array_size(row); k++) {
            const double share = 100 * number_at(row, k);
            if (k + 1 < json_array_size(row))
                fprintf(out, "<td>%.1f%%</td>", share);
            else
                fprintf(out, "<td class=\"bar\" style=\"--share:%.0f%%\">%.1f%%</td>", share, share);
        }
        fputs("</tr>\n", out);
    }
    fputs("</table></div></section>\n", out);
}

static void print_numbers(FILE *out, const json_t *view, const json_t *rows) {
    begin_table(out, view, rows, "Targets", "R&sup2;");
    fputs("<tr><th class=\"name\">Target</th><th>MAE</th><th>RMSE</th><th>R&sup2;</th></tr>\n", out);
    for (size_t i = 0; i < json_array_size(rows); i++) {
        const json_t *row = json_array_get(rows, i);
        html_print(out, "<tr><td class=\"name\"><div>", text_at(row, 0), "</div></td>");
        for (size_t k = 1; k < json_array_size(row); k++)
            fprintf(out, "<td>%s</td>",
                    json_is_number(json_array_get(row, k)) ? value_format(number_at(row, k), UNIT_LABELS).text : "");
        fputs("</tr>\n", out);
    }
    fputs("</table></div></section>\n", out);
}

static void print_matrix_row(FILE *out, const json_t *class_row, const json_t *counts, size_t label, bool pixels) {
    html_print(out, "<tr><th><div>", text_at(class_row, 0), "</div></th>");
    for (size_t i = 0; i < json_array_size(counts); i++) {
        const double count = number_at(counts, i), share = count / fmax(number_at(class_row, 1), count);
        if (count > 0)
            fprintf(out, "<td style=\"background:#%s%02x\">%.*f</td>", i == label ? "22a05a" : "eb5a28",
                    (unsigned)(13 + 128 * sqrt(share)), pixels, pixels ? 100 * share : count);
        else
            fputs("<td></td>", out);
    }
    fputs("</tr>\n", out);
}

static void print_matrix(FILE *out, const json_t *classes, const json_t *matrix, bool pixels) {
    const size_t count = json_array_size(classes);
    bool long_names = false;
    for (size_t i = 0; i < count; i++)
        long_names |= json_string_length(json_array_get(json_array_get(classes, i), 0)) > SHORT_NAME;
    fprintf(out,
            "<section%s><h3>Confusion matrix</h3>\n<div class=\"card\"><p class=\"faint\">Labels down, predictions "
            "across%s.</p>\n<table class=\"matrix\"><thead><tr><th></th>",
            count > FEW_CLASSES ? " class=\"wide\"" : "", pixels ? ", in per cent of each label's pixels" : "");
    for (size_t i = 0; i < count; i++)
        html_print(out, long_names ? "<th class=\"long\"><div>" : "<th><div>", text_at(json_array_get(classes, i), 0),
                   "</div></th>");
    fputs("</tr></thead>\n", out);
    for (size_t label = 0; label < count; label++)
        print_matrix_row(out, json_array_get(classes, label), json_array_get(matrix, label), label, pixels);
    fputs("</table></div></section>\n", out);
}

static void print_pairs(FILE *out, const json_t *pairs, bool pixels) {
    fputs("<section><h3>Commonest confusions</h3>\n<div class=\"card\"><table class=\"list\"><tr><th class=\"name\">"
          "Label</th><th class=\"name\">Taken for</th><th>Count</th><th>Share</th></tr>\n",
          out);
    for (size_t i = 0; i < json_array_size(pairs); i++) {
        const json_t *pair = json_array_get(pairs, i);
        html_print(out, "<tr><td class=\"name\"><div>", text_at(pair, 0), "</div></td>");
        html_print(out, "<td class=\"name\"><div>", text_at(pair, 1), "</div></td>");
        fprintf(out, "<td>%s</td><td>%.1f%%</td></tr>\n", amount_format(number_at(pair, 2), pixels).text,
                100 * number_at(pair, 3));
    }
    fputs("</table></div></section>\n", out);
}

static void print_mistakes(FILE *out, const json_t *mistakes, bool of_classes) {
    fprintf(out,
            "<section><h3>%s</h3>\n<p class=\"faint\">%s<code>ctrain test --errors FILE.csv</code> lists all.</p>\n",
            of_classes ? "Surest mistakes" : "Largest errors", of_classes ? "Look for wrong labels among them. " : "");
    pictures_print(out, mistakes);
    fputs("</section>\n", out);
}

void test_view_print(FILE *out, const json_t *view, bool is_best, bool averages) {
    const json_t *classes = json_object_get(view, "classes"), *numbers = json_object_get(view, "numbers");
    if (!classes && !numbers)
        return;
    fprintf(out, "<h2>The test of %sstep %s</h2>\n<p class=\"faint\">%s", is_best ? "best.safetensors, " : "",
            count_format(json_number_of(view, "step")).text,
            is_best ? "" : "This is not the test of best.safetensors. ");
    const bool pixels = counts_pixels(view);
    const double judged = json_number_of(view, "judged");
    if (classes)
        fprintf(out, "Wrong: %s of ", count_format(json_number_of(view, "wrong")).text);
    if (pixels)
        fprintf(out, "%s pixels in ", count_format(json_number_of(view, "pixels")).text);
    fprintf(out, "%s %s%s.%s%s</p>\n<div class=\"tables\">\n", count_format(judged).text, pixels ? "image" : "record",
            judged == 1 ? "" : "s", numbers ? " Errors are in the labels' own units." : "",
            averages ? " These are the live weights, not the averaged ones." : "");
    if (classes)
        print_classes(out, view, classes);
    else
        print_numbers(out, view, numbers);
    if (json_object_get(view, "matrix"))
        print_matrix(out, classes, json_object_get(view, "matrix"), pixels);
    if (json_object_get(view, "pairs"))
        print_pairs(out, json_object_get(view, "pairs"), pixels);
    fputs("</div>\n", out);
    if (json_object_get(view, "mistakes"))
        print_mistakes(out, json_object_get(view, "mistakes"), classes != NULL);
    image_view_print(out, view);
}
