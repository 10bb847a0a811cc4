// The F1 score over a whole test set, as scikit-learn's f1_score gives it.
#include "layers/counted_metric.h"
#include "net/heads.h"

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
    Layer *layer = add_head_for_masks_too(builder);
    if (layer)
        layer->head.threshold = f1->threshold;
    return layer != NULL;
}

static bool open_f1(void *state, const Layer *layer, const Task *task, Error *error) {
    const F1Options *keys = layer->settings;
    return counted_metric_open(state, layer, task, "positive", keys->average == F1_BINARY ? keys->positive : NULL,
                               error);
}

// With one class a record, the plain mean leaves out the classes that were neither labelled nor chosen.
static double figure(void *state) {
    const CountedMetric *f1 = state;
    const F1Average average = ((const F1Options *)f1->layer->settings)->average;
    if (average == F1_BINARY)
        return class_f1(f1->counts[f1->single]);
    ClassCounts pooled = {0};
    double sum = 0, weights = 0;
    for (const ClassCounts *counts = f1->counts; counts < f1->counts + f1->task->width; counts++) {
        const bool occurs = counts->labelled || counts->chosen || f1->task->kind == TASK_SEVERAL_CLASSES;
        const double weight = average == F1_WEIGHTED ? (double)counts->labelled : occurs;
        sum += weight * class_f1(*counts);
        weights += weight;
        pooled.labelled += counts->labelled;
        pooled.chosen += counts->chosen;
        pooled.both += counts->both;
    }
    if (average == F1_MICRO)
        return class_f1(pooled);
    return weights > 0 ? sum / weights : 0;
}

const LayerType f1_type = {
    .name = "f1",
    .help = "The harmonic mean of precision and recall over the whole test set; see [judging](judging.md).",
    .traits = TRAIT_METRIC | TRAIT_HIGHER_IS_BETTER,
    .options = options,
    .options_bytes = sizeof(F1Options),
    .shared_keys = {&head_keys},
    .expand = expand,
    .set_metric = COUNTED_METRIC(open_f1, figure),
};
