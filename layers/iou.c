// The intersection over the union of each class's labels and predictions, counted over a whole test set.
#include "layers/counted_metric.h"
#include "net/heads.h"

#include <math.h>

typedef struct {
    const char *single;
    double threshold;
} IouOptions;

static const Option options[] = {
    {"class", OPTION_TEXT, offsetof(IouOptions, single),
     .help = "The name, or else the number, of one class to take in place of the mean."},
    {"threshold", OPTION_REAL, offsetof(IouOptions, threshold), "0.5", 0, 1,
     .help = "With several labels or a single score, the probability that a class needs to be predicted."},
    {0},
};

static bool expand(Builder *builder, const void *values) {
    Layer *layer = add_head_for_masks_too(builder);
    if (layer)
        layer->head.threshold = ((const IouOptions *)values)->threshold;
    return layer != NULL;
}

static bool open_iou(void *state, const Layer *layer, const Task *task, Error *error) {
    return counted_metric_open(state, layer, task, "class", ((const IouOptions *)layer->settings)->single, error);
}

// A class has no figure if it is ignored, or was neither labelled nor chosen.
static double figure(void *state) {
    const CountedMetric *iou = state;
    const HeadSettings *head = &iou->layer->head;
    double sum = 0;
    size_t classes = 0;
    for (size_t i = 0; i < iou->task->width; i++) {
        const bool ignored = head->ignores && (size_t)head->ignore_label == i;
        const bool wanted = iou->single == NET_NONE || iou->single == i;
        if (wanted && !ignored && (iou->counts[i].labelled || iou->counts[i].chosen)) {
            sum += class_iou(iou->counts[i]);
            classes++;
        }
    }
    return classes ? sum / (double)classes : NAN;
}

const LayerType iou_type = {
    .name = "iou",
    .help = "The intersection over the union of a class's labels and predictions in the whole test set, averaged over "
            "the classes that occur in either; see [judging](judging.md).",
    .traits = TRAIT_METRIC | TRAIT_HIGHER_IS_BETTER,
    .options = options,
    .options_bytes = sizeof(IouOptions),
    .shared_keys = {&head_keys},
    .expand = expand,
    .set_metric = COUNTED_METRIC(open_iou, figure),
};
