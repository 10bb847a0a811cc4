#include "trainer/judge/pixel_counts.h"

#include "trainer/ranks.h"

static void add_counts(ClassCounts *sum, ClassCounts counts) {
    sum->labelled += counts.labelled;
    sum->chosen += counts.chosen;
    sum->both += counts.both;
}

// Where the pixels stop having the label and the prediction of the first. Masks come in long runs.
static size_t run_end(const MaskLabel *mask, const ClassMap *predicted, size_t first, size_t count) {
    const size_t prediction = class_map_at(predicted, first);
    size_t end = first + 1;
    while (end < count && mask[end] == mask[first] && class_map_at(predicted, end) == prediction)
        end++;
    return end;
}

const MaskLabel *pixel_counts_add(PixelCounts counts, const HeadSettings *head, const MaskLabel *mask,
                                  const ClassMap *predicted) {
    const size_t count = predicted->size.h * predicted->size.w;
    for (size_t first = 0, end = 0; first < count; first = end) {
        end = run_end(mask, predicted, first, count);
        if (pixel_is_ignored(head, mask[first]))
            continue;
        const size_t label = (size_t)mask[first], prediction = class_map_at(predicted, first), pixels = end - first;
        if (label >= counts.width)
            return mask + first;
        counts.classes[label].labelled += pixels;
        counts.classes[prediction].chosen += pixels;
        counts.classes[label].both += label == prediction ? pixels : 0;
        if (counts.confusion)
            counts.confusion[label * counts.width + prediction] += pixels;
    }
    return NULL;
}

void pixel_counts_move(PixelCounts from, ClassCounts *to) {
    for (size_t i = 0; i < from.width; i++) {
        add_counts(&to[i], from.classes[i]);
        from.classes[i] = (ClassCounts){0};
    }
}

// As doubles in their own place, which are exact up to 2^53.
static void pool(void *counts, size_t bytes) {
    union {
        uint64_t whole;
        double real;
    } *const values = counts;
    const size_t count = bytes / sizeof *values;
    for (size_t i = 0; i < count; i++)
        values[i].real = (double)values[i].whole;
    ranks_reduce(REDUCE_SUM_DOUBLES, values, count);
    for (size_t i = 0; i < count; i++)
        values[i].whole = (uint64_t)values[i].real;
}

void pixel_counts_pool(PixelCounts counts) {
    if (ranks()->count == 1)
        return;
    pool(counts.classes, counts.width * sizeof *counts.classes);
    if (counts.confusion)
        pool(counts.confusion, counts.width * counts.width * sizeof *counts.confusion);
}

ClassCounts pixel_counts_total(PixelCounts counts) {
    ClassCounts total = {0};
    for (size_t i = 0; i < counts.width; i++)
        add_counts(&total, counts.classes[i]);
    return total;
}
