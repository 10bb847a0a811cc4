// What the target `label` stands for, and its own units.
#pragma once

#include "data/types.h"

typedef enum {
    LABELS_UNNAMED,         // floats of an IDX file, or Leela's targets: only the net's losses tell what they are
    LABELS_ONE_CLASS,       // a class number
    LABELS_SEVERAL_CLASSES, // a 0 or 1 for each class
    LABELS_NUMBERS,         // quantities to predict
} LabelKind;

// For the last two kinds, data_class_name gives the name of each of the floats.
LabelKind data_label_kind(const Data *data);
// The number of classes, or of floats in a label. 0 if the data cannot tell, as when no set is open.
size_t data_label_count(const Data *data);

// A net learns numbers standardised. In their own units, one is offset + factor · the value in a batch or from the net.
typedef struct {
    double offset, factor;
} LabelUnits;

// {0, 1} for labels that are not standardised.
LabelUnits data_label_units(const Data *data, size_t index);
