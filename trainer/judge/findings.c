#include "trainer/judge/findings.h"

#include <math.h>

bool findings_open(Findings *findings, const Task *task, size_t named_classes, size_t most_wrong, Error *error) {
    *findings = (Findings){.task = task, .named_classes = named_classes, .list = {.most = most_wrong}};
    if (task->kind == TASK_NUMBERS)
        return (findings->numbers = calloc(task->width, sizeof *findings->numbers)) || fail_memory(error);
    if (task->kind == TASK_ONE_CLASS && task->width <= MAX_CONFUSION_CLASSES &&
        !(findings->confusion = calloc(task->width * task->width, sizeof *findings->confusion)))
        return fail_memory(error);
    return (findings->classes = calloc(task->width, sizeof *findings->classes)) || fail_memory(error);
}

// The mean and the spread by Welford's method, which loses nothing where the labels lie far from 0.
static void add_number(NumberSums *sums, double predicted, double actual, uint64_t count) {
    const double distance = actual - sums->mean;
    sums->absolute += fabs(predicted - actual);
    sums->squared += (predicted - actual) * (predicted - actual);
    sums->mean += distance / (double)count;
    sums->spread += distance * (actual - sums->mean);
}

bool findings_add(Findings *findings, const TestAnswer *answer, uint64_t record, Error *error) {
    const size_t width = findings->task->width;
    findings->records++;
    for (size_t i = 0; findings->numbers && i < width; i++)
        add_number(&findings->numbers[i], answer->predicted[i], answer->actual[i], findings->records);
    if (findings->classes) {
        class_counts_add(findings->classes, width, answer);
        findings->wrong_count += memcmp(answer->labelled, answer->chosen, width * sizeof(bool)) != 0;
    }
    if (findings->confusion)
        findings->confusion[answer->label * width + answer->prediction]++;
    return wrong_records_add(&findings->list, findings->task, answer, record) || fail_memory(error);
}

void findings_finish(Findings *findings) {
    findings->wrong = wrong_records_sort(&findings->list, &findings->wrong_listed);
}

void findings_close(Findings *findings) {
    free(findings->classes);
    free(findings->numbers);
    free(findings->confusion);
    wrong_records_clear(&findings->list);
    *findings = (Findings){0};
}

bool findings_has_class(const Findings *findings, size_t index) {
    const ClassCounts counts = findings->classes[index];
    return !findings->named_classes || index < findings->named_classes || counts.labelled || counts.chosen;
}

// As in scikit-learn, labels that are all alike give an r2 of 1 if they are met exactly, and otherwise 0.
NumberFigures findings_number(const Findings *findings, size_t index) {
    const NumberSums sums = findings->numbers[index];
    const double count = findings->records ? (double)findings->records : NAN;
    const double r2 = sums.spread > 0 ? 1 - sums.squared / sums.spread : sums.squared == 0;
    return (NumberFigures){sums.absolute / count, sqrt(sums.squared / count), findings->records > 1 ? r2 : NAN};
}
