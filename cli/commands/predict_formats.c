#include "cli/commands/predict_formats.h"

#include "base/file.h"
#include "base/key_table.h"
#include "base/text.h"
#include "data/labels.h"
#include "formats/csv_row.h"
#include "formats/json_fields.h"
#include "formats/npy.h"
#include "trainer/metrics.h"

// The name of a class or target in UTF-8, or else its number. The caller frees it. NULL if memory ran out.
static char *label_name(const Prediction *answer, size_t label) {
    const char *const name = data_class_name(answer->data, label);
    char *number = NULL;
    return name ? text_as_utf8(name) : asprintf(&number, "%zu", label) < 0 ? NULL : number;
}

static size_t shown_classes(const Sheet *sheet) {
    return min_size(sheet->top_k, sheet->answer->width);
}

static void print_escaped(FILE *out, const char *text) {
    char shown[4 * PATH_MAX];
    text_escape_controls(text, shown, sizeof shown);
    fputs(shown, out);
}

static bool text_row(const Sheet *sheet, const char *file) {
    const Prediction *const answer = sheet->answer;
    const bool classes = answer_has_classes(answer);
    print_escaped(sheet->out, file);
    fputc(':', sheet->out);
    for (size_t i = 0; i < (classes ? shown_classes(sheet) : answer->width); i++) {
        const size_t label = classes ? answer->ranking[i] : i;
        if (answer->kind != ANSWER_VALUES) {
            char *const name = label_name(answer, label);
            if (!name)
                return false;
            fputs(i ? ", " : " ", sheet->out);
            print_escaped(sheet->out, name);
            free(name);
        }
        if (classes)
            fprintf(sheet->out, " (%.1f%%)", 100 * answer->scores[label]);
        else
            fprintf(sheet->out, " %.6g", answer->scores[label]);
    }
    fputc('\n', sheet->out);
    return true;
}

static json_t *json_label(const Prediction *answer, size_t label) {
    const char *const name = data_class_name(answer->data, label);
    return name ? json_from_text(name) : json_integer((json_int_t)label);
}

static json_t *json_of_classes(const Sheet *sheet, const char *file) {
    const Prediction *const answer = sheet->answer;
    json_t *const classes = json_array();
    json_t *const labels = json_array();
    json_t *const probabilities = json_array();
    for (size_t i = 0; i < shown_classes(sheet); i++) {
        const size_t label = answer->ranking[i];
        json_array_append_new(classes, json_label(answer, label));
        json_array_append_new(labels, json_integer((json_int_t)label));
        json_array_append_new(probabilities, json_real(answer->scores[label]));
    }
    return json_pack("{so so so so}", "file", json_from_text(file), "classes", classes, "probabilities", probabilities,
                     "labels", labels);
}

static json_t *json_of_values(const Prediction *answer, const char *file) {
    json_t *const values = json_array();
    json_t *const targets = answer->kind == ANSWER_NUMBERS ? json_array() : NULL;
    for (size_t i = 0; i < answer->width; i++) {
        json_array_append_new(values, json_real(answer->scores[i]));
        if (targets)
            json_array_append_new(targets, json_label(answer, i));
    }
    return json_pack("{so so so*}", "file", json_from_text(file), "values", values, "targets", targets);
}

static bool json_row(const Sheet *sheet, const char *file) {
    json_t *const line =
        answer_has_classes(sheet->answer) ? json_of_classes(sheet, file) : json_of_values(sheet->answer, file);
    const bool ok = metrics_write_line(sheet->out, line) || ferror(sheet->out);
    json_decref(line);
    return ok;
}

// A heading that an earlier column has gets the label's number after it, as in "file (2)".
static bool put_heading(CsvRow *row, KeyTable *used, const char *name, size_t label) {
    char *heading = strdup(name);
    while (heading && key_table_find(used, digest_bytes(0, heading, strlen(heading))) != KEY_ABSENT) {
        char *const shorter = heading;
        if (asprintf(&heading, "%s (%zu)", shorter, label) < 0)
            heading = NULL;
        free(shorter);
    }
    const bool ok = heading && key_table_add(used, digest_bytes(0, heading, strlen(heading))) != KEY_ABSENT &&
                    csv_row_text(row, heading);
    free(heading);
    return ok;
}

static bool csv_begin(const Sheet *sheet) {
    const Prediction *const answer = sheet->answer;
    CsvRow row = {.out = sheet->out};
    KeyTable used = {0};
    bool ok = put_heading(&row, &used, "file", 0) &&
              (!answer_has_classes(answer) ||
               (put_heading(&row, &used, "class", 0) && put_heading(&row, &used, "probability", 0)));
    for (size_t i = 0; ok && i < answer->width; i++) {
        if (answer->kind == ANSWER_VALUES) {
            char heading[32];
            snprintf(heading, sizeof heading, "value_%zu", i);
            ok = csv_row_text(&row, heading);
        } else {
            char *const name = label_name(answer, i);
            ok = name && put_heading(&row, &used, name, i);
            free(name);
        }
    }
    csv_row_end(&row);
    key_table_free(&used);
    return ok;
}

// The cells `class` and `probability`. For several classes, that is the probability of just this set of them.
static bool put_verdict(CsvRow *row, const Prediction *answer) {
    const bool several = answer->kind == ANSWER_SEVERAL_CLASSES;
    Bytes names = {0};
    double probability = 1;
    bool ok = true;
    for (size_t i = 0, chosen = 0; ok && i < answer->width; i++) {
        const bool present = answer_chooses(answer, i);
        probability *= present ? answer->scores[i] : several ? 1 - answer->scores[i] : 1;
        if (!present)
            continue;
        char *const name = label_name(answer, i);
        ok = name && (!chosen++ || bytes_append(&names, ";", 1)) && bytes_append(&names, name, strlen(name));
        free(name);
    }
    ok = ok && bytes_append(&names, "", 1) && csv_row_text(row, names.data);
    csv_row_number(row, probability);
    bytes_free(&names);
    return ok;
}

static bool csv_row(const Sheet *sheet, const char *file) {
    const Prediction *const answer = sheet->answer;
    CsvRow row = {.out = sheet->out};
    if (!csv_row_text(&row, file) || (answer_has_classes(answer) && !put_verdict(&row, answer)))
        return false;
    for (size_t i = 0; i < answer->width; i++)
        if (answer->kind == ANSWER_NUMBERS)
            csv_row_quantity(&row, answer->scores[i], data_label_units(answer->data, i).factor);
        else
            csv_row_number(&row, answer->scores[i]);
    csv_row_end(&row);
    return true;
}

static bool put_index_row(const Sheet *sheet, const char *text) {
    CsvRow row = {.out = sheet->index};
    const bool ok = csv_row_text(&row, text);
    csv_row_end(&row);
    return ok;
}

static bool npy_begin(const Sheet *sheet) {
    npy_write_header(sheet->out, 0, sheet->answer->width);
    return put_index_row(sheet, "file");
}

static bool npy_row(const Sheet *sheet, const char *file) {
    for (size_t i = 0; i < sheet->answer->width; i++)
        fwrite_unlocked(&(float){(float)sheet->answer->scores[i]}, sizeof(float), 1, sheet->out);
    return put_index_row(sheet, file);
}

// After a failure the stream stays at its end, where another write meets the same cause.
static void npy_end(const Sheet *sheet) {
    if (!ferror(sheet->out) && fseek(sheet->out, 0, SEEK_SET) == 0)
        npy_write_header(sheet->out, sheet->rows, sheet->answer->width);
}

const SheetFormat sheet_as_text = {.row = text_row};
const SheetFormat sheet_as_json = {".jsonl", .row = json_row};
const SheetFormat sheet_as_csv = {".csv", .begin = csv_begin, .row = csv_row};
const SheetFormat sheet_as_npy = {".npy", ".files.csv", npy_begin, npy_row, npy_end};
