// The class numbers in a set's masks, once its census has them.
#pragma once

#include "data/checks/mask_census.h"
#include "data/transforms/pipeline.h"

// The highest value of 8 or 16 bits, which by custom marks the pixels that have no class.
static inline bool is_void_label(MaskLabel label) {
    return label == UINT8_MAX || label == UINT16_MAX;
}

// Fills in the part about class numbers.
void mask_labels_summarise(const MaskCensus *census, const Pipeline *pipeline, LabelSummary *summary);
// Whether each object seems to have a number of its own.
bool mask_labels_count_objects(const MaskCensus *census, const Source *source);
// Whether some masks seem to mark with 255 what others mark with 1.
bool mask_labels_mix_1_and_255(const MaskCensus *census);
// Holds them to the pipeline's rules, and to the number of the net's class names, if that is not 0.
bool mask_labels_check(const MaskCensus *census, Source *source, const Pipeline *pipeline, size_t names, Error *error);
