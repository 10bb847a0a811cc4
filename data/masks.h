// What is asked only of masks, and labels that may be masks or floats, which only the net can decide.
#pragma once

#include "base/error.h"
#include "base/tensor.h"
#include "data/types.h"

// The height and width of IDX labels that are N×H×W integers and are still floats to the batch; otherwise 0×0.
Pair data_mask_offer(const Data *data);
// Makes those labels masks: data_label_kind gives LABELS_MASK from then on. Call it before data_pin_config.
bool data_take_masks(Data *data, Error *error);

// Whether masks of class numbers hold a label that needs `ignore_label`, such as 255 or -1.
bool data_mask_void_label(const Data *data, int32_t *label);
// With DataRequest.proposes_classes, the text of the `classes` file that the masks need, or NULL if they need none.
const char *data_proposed_classes(const Data *data);
