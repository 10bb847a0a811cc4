#include "cli/commands/test_findings.h"

#include "base/log.h"
#include "base/text.h"
#include "data/record_name.h"
#include "formats/csv_row.h"
#include "formats/json_fields.h"
#include "trainer/metrics.h"

#include <inttypes.h>
#include <math.h>

enum { LOGGED_ROWS = 30 };

static int compare_f1(const void *a, const void *b, void *classes) {
    const size_t first = *(const size_t *)a, second = *(const size_t *)b;
    const double difference =
        class_f1(((const ClassCounts *)classes)[first]) - class_f1(((const ClassCounts *)classes)[second]);
    return difference < 0 || (difference == 0 && first < second) ? -1 : 1;
}

// IoU rises with F1, so one order serves both. The name comes last, so that the columns line up in any script.
static bool log_classes(const Findings *findings, Error *error) {
    size_t *order = calloc(findings->task->width, sizeof *order);
    if (!order)
        return fail_memory(error);
    size_t count = 0;
    for (size_t i = 0; i < findings->task->width; i++)
        if (findings->classes[i].labelled || findings->classes[i].chosen)
            order[count++] = i;
    qsort_r(order, count, sizeof *order, compare_f1, findings->classes);
    const bool masks = findings->images != NULL;
    const int count_width = masks ? 12 : 7;
    log_info("%s    f1  precision  recall  %*s  class", masks ? "   iou  " : "", count_width,
             masks ? "pixels" : "count");
    for (size_t i = 0; i < min_size(count, LOGGED_ROWS); i++) {
        const ClassCounts counts = findings->classes[order[i]];
        char iou[16] = "";
        if (masks)
            snprintf(iou, sizeof iou, "%6.4f  ", class_iou(counts));
        log_info("%s%6.4f  %9.4f  %6.4f  %*" PRIu64 "  %s", iou, class_f1(counts), class_precision(counts),
                 class_recall(counts), count_width, counts.labelled, findings->task->names[order[i]]);
    }
    if (count > LOGGED_ROWS)
        log_info("and %zu more that do as well or better; --json gives all", count - LOGGED_ROWS);
    free(order);
    return true;
}

bool findings_log(const Findings *findings, Error *error) {
    if (findings->records == 0)
        return true;
    if (findings->classes)
        return log_classes(findings, error);
    log_info("       mae        rmse        r2  target");
    for (size_t i = 0; i < min_size(findings->task->width, LOGGED_ROWS); i++) {
        const NumberFigures figures = findings_number(findings, i);
        log_info("%10.5g  %10.5g  %8.4f  %s", figures.mae, figures.rmse, figures.r2, findings->task->names[i]);
    }
    if (findings->task->width > LOGGED_ROWS)
        log_info("and %zu more; --json gives all", findings->task->width - LOGGED_ROWS);
    return true;
}

// Whether every record or pixel got the same class, although the labels differ.
static bool gives_one_answer(const Findings *findings) {
    size_t labels = 0, answers = 0;
    for (size_t i = 0; i < findings->task->width; i++) {
        labels += findings->classes[i].labelled > 0;
        answers += findings->classes[i].chosen > 0;
    }
    return answers == 1 && labels > 1;
}

static json_t *json_row(const Findings *findings, size_t index) {
    char *const name = text_as_utf8(findings->task->names[index]);
    json_t *row = NULL;
    if (findings->classes) {
        const ClassCounts counts = findings->classes[index];
        row =
            json_pack("{ss sI sI sf sf sf so*}", "name", name, "label", (json_int_t)index, "count",
                      (json_int_t)counts.labelled, "precision", class_precision(counts), "recall", class_recall(counts),
                      "f1", class_f1(counts), "iou", findings->images ? json_real(class_iou(counts)) : NULL);
    } else {
        const NumberFigures figures = findings_number(findings, index);
        row = json_pack("{ss sI so so so}", "name", name, "count", (json_int_t)findings->records, "mae",
                        json_real_or_null(figures.mae), "rmse", json_real_or_null(figures.rmse), "r2",
                        json_real_or_null(figures.r2));
    }
    free(name);
    return row;
}

bool findings_add_to_line(const Findings *findings, json_t *line) {
    if (findings->task->kind == TASK_ONE_CLASS &&
        !metrics_add(line, "one_answer", json_boolean(gives_one_answer(findings))))
        return false;
    json_t *rows = json_array();
    for (size_t i = 0; i < findings->task->width; i++)
        if ((findings->numbers || findings_has_class(findings, i)) &&
            json_array_append_new(rows, json_row(findings, i)) != 0) {
            json_decref(rows);
            return false;
        }
    return metrics_add(line, findings->classes ? "classes" : "targets", rows);
}

static bool write_wrong_record(CsvRow *row, const Task *task, const WrongRecord *wrong) {
    const bool one = task->kind == TASK_ONE_CLASS;
    if (task->kind == TASK_NUMBERS) {
        const double numbers[] = {wrong->label, wrong->prediction, fabs(wrong->prediction - wrong->label)};
        for (size_t i = 0; i < LENGTH(numbers); i++)
            csv_row_quantity(row, numbers[i], task->units[wrong->column].factor);
    } else if (csv_row_text(row, one ? task->names[(size_t)wrong->label] : wrong->labels) &&
               csv_row_text(row, one ? task->names[(size_t)wrong->prediction] : wrong->predictions)) {
        csv_row_number(row, wrong->size);
    } else {
        return false;
    }
    return one || csv_row_text(row, task->names[wrong->column]);
}

static bool write_images(const JudgedImages *images, Data *data, FILE *out) {
    fputs("file,iou,wrong_share\n", out);
    CsvRow row = {.out = out};
    for (size_t i = 0; i < images->count; i++) {
        const ImageScore *score = &images->list[i];
        if (!csv_row_text(&row, data_record_name(data, SET_TEST, score->record).text))
            return false;
        csv_row_number(&row, score->iou);
        csv_row_number(&row, image_wrong_share(score));
        csv_row_end(&row);
    }
    return true;
}

bool findings_write_wrong(const Findings *findings, Data *data, FILE *out) {
    if (findings->images)
        return write_images(findings->images, data, out);
    static const char *const last_columns[] = {[TASK_ONE_CLASS] = "probability",
                                               [TASK_SEVERAL_CLASSES] = "probability,class",
                                               [TASK_NUMBERS] = "error,target"};
    fprintf(out, "file,label,prediction,%s\n", last_columns[findings->task->kind]);
    CsvRow row = {.out = out};
    for (size_t i = 0; i < findings->wrong_listed; i++) {
        const WrongRecord *wrong = &findings->wrong[i];
        if (!csv_row_text(&row, data_record_name(data, SET_TEST, wrong->record).text) ||
            !write_wrong_record(&row, findings->task, wrong))
            return false;
        csv_row_end(&row);
    }
    return true;
}
