// One set's masks, while their classes are being settled.
#pragma once

#include "data/checks/mask_labels.h"
#include "data/checks/mask_values.h"
#include "data/setup/setup.h"

typedef struct {
    Source *source;
    MaskCensus *census;
    bool by_index;
    MaskValues values;
} SetMasks;

// Whether it is some head's `ignore_label`.
static inline bool is_ignored(const Data *data, MaskValue value) {
    for (size_t i = 0; i < data->scheme.ignored_count; i++)
        if (data->scheme.ignored[i] == value)
            return true;
    return false;
}

static inline bool is_class_number(const Data *data, MaskValue value) {
    return value >= 0 && value < MASK_COLOUR && !is_void_label(value) && !is_ignored(data, value);
}

static inline MaskValue top_value(const SetMasks *set) {
    return set->values.items[set->values.count - 1].value;
}

// Of what a run can train on, but is likely a mistake. The set is numbered, and the training set was before it.
void set_masks_warn(const Data *data, const SetMasks *set);
