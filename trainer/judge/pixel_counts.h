// Counts a segmenter's pixels by their labelled and their predicted class.
#pragma once

#include "device/batch.h"
#include "formats/class_map.h"
#include "net/set_metric.h"

static inline bool pixel_is_ignored(const HeadSettings *head, MaskLabel label) {
    return label == MASK_PADDING || (head->ignores && label == head->ignore_label);
}

typedef struct {
    size_t width;         // classes
    ClassCounts *classes; // one for each
    uint64_t *confusion;  // [label][prediction], or NULL
} PixelCounts;

// Adds the pixels that the head does not ignore. The mask has the map's size. Stops at a label that is no class, and
// returns it; otherwise NULL.
const MaskLabel *pixel_counts_add(PixelCounts counts, const HeadSettings *head, const MaskLabel *mask,
                                  const ClassMap *predicted);
// Adds the counts of the classes to `to`, and clears them.
void pixel_counts_move(PixelCounts from, ClassCounts *to);
// All ranks call it together, and get the sums.
void pixel_counts_pool(PixelCounts counts);
// The sums over the classes: `labelled` is all pixels, and `both` the right ones.
ClassCounts pixel_counts_total(PixelCounts counts);
