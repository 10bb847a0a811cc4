#include "cli/setup/balanced_weights.h"

#include "base/log.h"
#include "data/labels.h"
#include "data/training_counts.h"
#include "layers/loss.h"

// Of masks, each pixel is a record here.

// 0 for the label that the loss ignores.
static double count_of(const TrainingCounts *counts, const Layer *loss, size_t label) {
    const bool ignored = loss->head.ignores && (size_t)loss->head.ignore_label == label;
    return label < counts->classes && !ignored ? counts->of_class[label] : 0;
}

static double sum_of(const TrainingCounts *counts, const Layer *loss, size_t first, size_t count) {
    double sum = 0;
    for (size_t label = first; label < first + count; label++)
        sum += count_of(counts, loss, label);
    return sum;
}

// records / (classes that occur · the class's records)
static void weigh_classes(const TrainingCounts *counts, const Layer *loss, float *weights) {
    const size_t classes = head_width(loss);
    const double records = sum_of(counts, loss, 0, classes);
    double present = 0;
    for (size_t label = 0; label < classes; label++)
        present += count_of(counts, loss, label) > 0;
    for (size_t label = 0; label < classes; label++)
        if (count_of(counts, loss, label) > 0)
            weights[label] = (float)(records / (present * count_of(counts, loss, label)));
}

// negatives / positives, for each channel. A single output stands for the class number 1.
static void weigh_positives(const TrainingCounts *counts, const Layer *loss, bool numbered, float *weights) {
    const size_t pixels = head_width(loss) / loss->shape.c, first = numbered && head_width(loss) == 1;
    const double records = numbered ? sum_of(counts, loss, 0, counts->classes) : counts->records;
    for (size_t c = 0; c < loss->shape.c; c++) {
        const double positives = sum_of(counts, loss, first + c * pixels, pixels);
        const double negatives = records * (double)pixels - positives;
        for (size_t i = 0; i < pixels && positives > 0 && negatives > 0; i++)
            weights[c * pixels + i] = (float)(negatives / positives);
    }
}

static void tell_range(const Layer *loss, const float *weights) {
    float least = weights[0], most = weights[0];
    for (size_t i = 0; i < head_width(loss); i++) {
        least = weights[i] < least ? weights[i] : least;
        most = weights[i] > most ? weights[i] : most;
    }
    log_info("[%s]: the balanced class weights run from %.3g to %.3g", loss->name, least, most);
}

bool balanced_weights_fill_in(Session *session, DataUse use, Error *error) {
    const Net *net = &session->net;
    const Layer *asking = NULL;
    size_t classes = 2;
    for (size_t i = 0; i < net->head_count; i++) {
        if (loss_balanced_weights(&net->layers[net->heads[i]])) {
            asking = &net->layers[net->heads[i]];
            classes = max_size(classes, head_width(asking));
        }
    }
    if (!asking)
        return true;
    if (data_is_balanced(session->data))
        return fail_config(error, asking->section, "class_weights",
                           "`balance` in [data] already evens out the classes, and `class_weights = balanced` would "
                           "correct for them twice; keep one");
    TrainingCounts counts;
    const char *note = session->checkpoint.path ? session->checkpoint.notes.data.class_counts : NULL;
    if (!data_count_classes(session->data, note, classes, &counts, error))
        return false;
    if (!counts.classes && use == DATA_FOR_TEST)
        log_warning("these weights were not trained with `class_weights = balanced`, so all classes count alike");
    for (size_t i = 0; counts.classes && i < net->head_count; i++) {
        const Layer *loss = &net->layers[net->heads[i]];
        float *weights = loss_balanced_weights(loss);
        if (!weights)
            continue;
        if (loss->head.link == LINK_SOFTMAX)
            weigh_classes(&counts, loss, weights);
        else
            weigh_positives(&counts, loss, net->masks || data_label_kind(session->data) == LABELS_ONE_CLASS, weights);
        if (session->starts_run)
            tell_range(loss, weights);
    }
    return true;
}
