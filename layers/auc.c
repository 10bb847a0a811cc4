// The area under the ROC curve over a whole test set: the chance that a record of a class gets a higher probability for
// it than a record of another, where a tie counts half. The figure is the mean over the classes.
#include "base/bytes.h"
#include "net/heads.h"
#include "net/set_metric.h"

#include <math.h>

// Floats that rise with the class's probability, for the records of the class and for the others.
typedef struct {
    Bytes inside, outside;
} ClassKeys;

typedef struct {
    const Task *task;
    ClassKeys *classes;
} Auc;

static bool open_auc(void *state, const Layer *layer, const Task *task, Error *error) {
    (void)layer;
    Auc *auc = state;
    *auc = (Auc){task, calloc(task->width, sizeof(ClassKeys))};
    return auc->classes || fail_memory(error);
}

// log(p / (1 - p)) of a softmax. Unlike p itself, a float of it tells apart answers that are all but certain.
// `rest` is the sum of the probabilities without the prediction's.
static float log_odds(const TestAnswer *answer, size_t index, double rest) {
    const double most = answer->predicted[answer->prediction];
    const double below = (double)answer->scores[index] - answer->scores[answer->prediction];
    return (float)(below - log(below == 0 ? rest / most : 1 + (rest - answer->predicted[index]) / most));
}

static bool add(void *state, const TestAnswer *answer) {
    const Auc *auc = state;
    const bool softmax = auc->task->link == LINK_SOFTMAX;
    double rest = 0;
    for (size_t i = 0; softmax && i < auc->task->width; i++)
        rest += i == answer->prediction ? 0 : answer->predicted[i];
    for (size_t i = 0; i < auc->task->width; i++) {
        const float key = softmax ? log_odds(answer, i, rest) : answer->scores[i];
        if (!bytes_append(answer->labelled[i] ? &auc->classes[i].inside : &auc->classes[i].outside, &key, sizeof key))
            return false;
    }
    return true;
}

static int compare_floats(const void *a, const void *b) {
    return (*(const float *)a > *(const float *)b) - (*(const float *)a < *(const float *)b);
}

// How many of the sorted keys are below this one, or with `or_equal` not above it.
static size_t count_below(const float *sorted, size_t count, float key, bool or_equal) {
    size_t low = 0;
    while (low < count) {
        const size_t middle = low + (count - low) / 2;
        if (sorted[middle] < key || (or_equal && sorted[middle] == key))
            low = middle + 1;
        else
            count = middle;
    }
    return low;
}

// Sorts only the class's own records, which are usually the few.
static double class_area(ClassKeys *keys) {
    const size_t inside = keys->inside.size / sizeof(float), outside = keys->outside.size / sizeof(float);
    qsort(keys->inside.data, inside, sizeof(float), compare_floats);
    const float *sorted = keys->inside.data, *others = keys->outside.data;
    uint64_t halves_lost = 0;
    for (size_t i = 0; i < outside; i++)
        halves_lost += count_below(sorted, inside, others[i], false) + count_below(sorted, inside, others[i], true);
    return 1 - (double)halves_lost / (2 * (double)inside * (double)outside);
}

// A class that all records have, or none, has no curve.
static double figure(void *state) {
    const Auc *auc = state;
    double sum = 0;
    size_t count = 0;
    for (ClassKeys *keys = auc->classes; keys < auc->classes + auc->task->width; keys++)
        if (keys->inside.size && keys->outside.size) {
            sum += class_area(keys);
            count++;
        }
    return count ? sum / (double)count : NAN;
}

static void close_auc(void *state) {
    const Auc *auc = state;
    for (size_t i = 0; auc->classes && i < auc->task->width; i++) {
        bytes_free(&auc->classes[i].inside);
        bytes_free(&auc->classes[i].outside);
    }
    free(auc->classes);
}

const LayerType auc_type = {
    .name = "auc",
    .help = "The area under the ROC curve over the whole test set, for each class against the rest, averaged over the "
            "classes; see [judging](judging.md).",
    .traits = TRAIT_METRIC | TRAIT_HIGHER_IS_BETTER,
    .shared_keys = {&head_keys},
    .expand = expand_plain_head,
    .set_metric = &(const SetMetric){.needs_classes = true,
                                     .state_bytes = sizeof(Auc),
                                     .score_bytes = sizeof(float),
                                     .open = open_auc,
                                     .add = add,
                                     .figure = figure,
                                     .close = close_auc},
};
