// How often a class was labelled and chosen, and the figures that follow. As in scikit-learn, 0 / 0 is 0.
#pragma once

#include "net/set_metric.h"

static inline void class_counts_add(ClassCounts *counts, size_t classes, const TestAnswer *answer) {
    for (size_t i = 0; i < classes; i++) {
        counts[i].labelled += answer->labelled[i];
        counts[i].chosen += answer->chosen[i];
        counts[i].both += answer->labelled[i] && answer->chosen[i];
    }
}

static inline double class_precision(ClassCounts counts) {
    return counts.both ? (double)counts.both / (double)counts.chosen : 0;
}

static inline double class_recall(ClassCounts counts) {
    return counts.both ? (double)counts.both / (double)counts.labelled : 0;
}

static inline double class_f1(ClassCounts counts) {
    return counts.both ? 2 * (double)counts.both / (double)(counts.labelled + counts.chosen) : 0;
}

static inline double class_iou(ClassCounts counts) {
    return counts.both ? (double)counts.both / (double)(counts.labelled + counts.chosen - counts.both) : 0;
}
