// A net's answers as the host sees them in a test, and the metrics that are worked out from all of them together.
#pragma once

#include "data/types.h"
#include "net/layer.h"

typedef enum {
    TASK_ONE_CLASS,       // a single score stands for two classes
    TASK_SEVERAL_CLASSES, // each class is there or not
    TASK_NUMBERS,
} TaskKind;

// What a head asks of each record.
typedef struct {
    TaskKind kind;
    size_t width;             // classes or numbers
    Link link;                // from the scores to the predictions
    const char *const *names; // of each; its number where the data names none
    const LabelUnits *units;  // of each number
} Task;

// One record's. The arrays have Task.width values.
typedef struct {
    const float *scores;
    const double *predicted;       // probabilities, or numbers in their own units
    const double *actual;          // for numbers
    const bool *labelled, *chosen; // for classes: by the label, and by the net
    size_t label, prediction;      // for TASK_ONE_CLASS
} TestAnswer;

// How often a class was labelled and chosen.
typedef struct {
    uint64_t labelled, chosen, both;
} ClassCounts;

// The hooks of a metric over the whole test set. Each test has a new state, which starts zeroed.
struct SetMetric {
    bool needs_classes; // otherwise it takes any target as numbers
    size_t state_bytes;
    size_t score_bytes; // that it keeps for each score of each record
    // The layer and the task outlive the state. It may refuse the task. `close` is called even then.
    bool (*open)(void *state, const Layer *, const Task *, Error *);
    bool (*add)(void *state, const TestAnswer *); // false if memory ran out
    // For masks, in place of `add`: the pixels of all images, for each of Task.width classes. NULL if it takes no
    // masks.
    void (*add_counts)(void *state, const ClassCounts *);
    double (*figure)(void *state); // after one or more answers; NaN if there is none
    void (*close)(void *state);    // may be NULL
};

static inline bool layer_needs_classes(const Layer *layer) {
    return layer->type->set_metric && layer->type->set_metric->needs_classes;
}

static inline bool layer_needs_numbers(const Layer *layer) {
    return layer->type->set_metric && !layer->type->set_metric->needs_classes;
}
