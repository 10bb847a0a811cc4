// What the target `label` stands for, and its own units.
#pragma once

#include "data/types.h"

// For several classes and for numbers, data_class_name gives the name of each of the floats.
LabelKind data_label_kind(const Data *data);
// The number of classes, or of floats in a label. 0 if the data cannot tell, as when no set is open.
size_t data_label_count(const Data *data);

// {0, 1} for labels that are not standardised.
LabelUnits data_label_units(const Data *data, size_t index);
static inline double in_own_units(LabelUnits units, double standardised) {
    return units.offset + units.factor * standardised;
}
// Whether any of them has other units than {0, 1}.
bool data_labels_are_standardised(const Data *data);
// Whether the training set is open, and is a CSV table.
bool data_is_table(const Data *data);
