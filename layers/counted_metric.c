#include "layers/counted_metric.h"

#include <stdlib.h>
#include <string.h>

// The task's width if there is no such class.
static size_t find_class(const Task *task, const char *text) {
    for (size_t i = 0; i < task->width; i++)
        if (strcmp(task->names[i], text) == 0)
            return i;
    const bool is_number = *text && !text[strspn(text, "0123456789")];
    return is_number ? min_size(strtoull(text, NULL, 10), task->width) : task->width;
}

bool counted_metric_open(CountedMetric *metric, const Layer *layer, const Task *task, const char *key,
                         const char *single, Error *error) {
    *metric = (CountedMetric){layer, task, calloc(task->width, sizeof(ClassCounts)),
                              single ? find_class(task, single) : NET_NONE};
    if (metric->single == task->width)
        return fail_config(error, layer->section, key,
                           "there is no class `%s`; set `%s` to a name such as `%s`, or a number from 0 to %zu", single,
                           key, task->names[task->width - 1], task->width - 1);
    return metric->counts || fail_memory(error);
}

bool counted_metric_add(void *state, const TestAnswer *answer) {
    CountedMetric *metric = state;
    class_counts_add(metric->counts, metric->task->width, answer);
    return true;
}

void counted_metric_add_counts(void *state, const ClassCounts *counts) {
    CountedMetric *metric = state;
    for (size_t i = 0; i < metric->task->width; i++) {
        metric->counts[i].labelled += counts[i].labelled;
        metric->counts[i].chosen += counts[i].chosen;
        metric->counts[i].both += counts[i].both;
    }
}

void counted_metric_close(void *state) {
    free(((CountedMetric *)state)->counts);
}
