// The F1 score over a whole test set, as scikit-learn's f1_score gives it.
#include "layers/class_counts.h"
#include "net/heads.h"

#include <stdlib.h>
#include <string.h>

typedef enum { F1_MACRO, F1_MICRO, F1_WEIGHTED, F1_BINARY } F1Average;

typedef struct {
    F1Average average;
    const char *positive;
    double threshold;
} F1Options;

static const char *const average_words[] = {"macro", "micro", "weighted", "binary", NULL};

static const Option options[] = {
    {"average", OPTION_CHOICE, offsetof(F1Options, average), "macro", .choices = average_words,
     .help = "`macro` is the mean over classes, and `weighted` weighs them by their samples. `micro` pools their "
             "counts. `binary` takes only the class `positive`."},
    {"positive", OPTION_TEXT, offsetof(F1Options, positive), "1", .help = "That class's name, or else its number."},
    {"threshold", OPTION_REAL, offsetof(F1Options, threshold), "0.5", 0, 1,
     .help = "With several labels or a single score, the probability that a class needs to be predicted."},
    {0},
};

static bool expand(Builder *builder, const void *values) {
    const F1Options *f1 = values;
    if (f1->average != F1_BINARY)
        builder_warn_unused(builder, "positive", "`average = binary`");
    Layer *layer = add_head(builder);
    if (layer)
        layer->head.threshold = f1->threshold;
    return layer != NULL;
}

typedef struct {
    const Task *task;
    F1Average average;
    size_t positive;
    ClassCounts *counts;
} F1;

// The task's width if there is no such class.
static size_t find_class(const Task *task, const char *text) {
    for (size_t i = 0; i < task->width; i++)
        if (strcmp(task->names[i], text) == 0)
            return i;
    const bool is_number = *text && !text[strspn(text, "0123456789")];
    return is_number ? min_size(strtoull(text, NULL, 10), task->width) : task->width;
}

static bool open_f1(void *state, const Layer *layer, const Task *task, Error *error) {
    const F1Options *keys = layer->settings;
    F1 *f1 = state;
    *f1 = (F1){task, keys->average, find_class(task, keys->positive), calloc(task->width, sizeof(ClassCounts))};
    if (f1->average == F1_BINARY && f1->positive == task->width)
        return fail_config(error, layer->section, "positive",
                           "there is no class `%s`; set `positive` to a name such as `%s`, or a number from 0 to %zu",
                           keys->positive, task->names[task->width - 1], task->width - 1);
    return f1->counts || fail_memory(error);
}

static bool add(void *state, const TestAnswer *answer) {
    F1 *f1 = state;
    class_counts_add(f1->counts, f1->task->width, answer);
    return true;
}

// With one class a record, the plain mean leaves out the classes that were neither labelled nor chosen.
static double figure(void *state) {
    const F1 *f1 = state;
    if (f1->average == F1_BINARY)
        return class_f1(f1->counts[f1->positive]);
    ClassCounts pooled = {0};
    double sum = 0, weights = 0;
    for (const ClassCounts *counts = f1->counts; counts < f1->counts + f1->task->width; counts++) {
        const bool occurs = counts->labelled || counts->chosen || f1->task->kind == TASK_SEVERAL_CLASSES;
        const double weight = f1->average == F1_WEIGHTED ? (double)counts->labelled : occurs;
        sum += weight * class_f1(*counts);
        weights += weight;
        pooled.labelled += counts->labelled;
        pooled.chosen += counts->chosen;
        pooled.both += counts->both;
    }
    if (f1->average == F1_MICRO)
        return class_f1(pooled);
    return weights > 0 ? sum / weights : 0;
}

static void close_f1(void *state) {
    free(((F1 *)state)->counts);
}

const LayerType f1_type = {
    .name = "f1",
    .help = "The harmonic mean of precision and recall over the whole test set; see [judging](judging.md).",
    .traits = TRAIT_METRIC | TRAIT_HIGHER_IS_BETTER,
    .options = options,
    .options_bytes = sizeof(F1Options),
    .shared_keys = {&head_keys},
    .expand = expand,
    .set_metric = &(const SetMetric){.needs_classes = true,
                                     .state_bytes = sizeof(F1),
                                     .open = open_f1,
                                     .add = add,
                                     .figure = figure,
                                     .close = close_f1},
};
