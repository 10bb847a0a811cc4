// The state and hooks that `f1` and `iou` share: ClassCounts over a whole test set.
#pragma once

#include "layers/class_counts.h"

typedef struct {
    const Layer *layer;
    const Task *task;
    ClassCounts *counts; // for each class
    size_t single;       // the class that alone gives the figure, or NET_NONE
} CountedMetric;

// Unless NULL, `single` is the value of `key`: a class's name, or else its number.
bool counted_metric_open(CountedMetric *metric, const Layer *layer, const Task *task, const char *key,
                         const char *single, Error *error);
bool counted_metric_add(void *state, const TestAnswer *answer);
void counted_metric_add_counts(void *state, const ClassCounts *counts);
void counted_metric_close(void *state);

#define COUNTED_METRIC(open_hook, figure_hook)                                                                       \
    &(const SetMetric) {                                                                                             \
        .needs_classes = true, .state_bytes = sizeof(CountedMetric), .open = (open_hook), .add = counted_metric_add, \
        .add_counts = counted_metric_add_counts, .figure = (figure_hook), .close = counted_metric_close              \
    }
