// Labels that may be read as masks or as floats, which only the net can decide.
#pragma once

#include "base/error.h"
#include "base/tensor.h"
#include "data/types.h"

// The height and width of IDX labels that are N×H×W integers and are still floats to the batch; otherwise 0×0.
Pair data_mask_offer(const Data *data);
// Makes those labels masks: data_label_kind gives LABELS_MASK from then on. Call it before data_pin_config.
bool data_take_masks(Data *data, Error *error);
