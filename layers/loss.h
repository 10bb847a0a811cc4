// The settings of a loss.
#pragma once

#include "net/layer.h"

typedef enum { MEAN_OVER_BATCH, MEAN_OVER_MICRO_BATCH } MeanOver;

typedef struct {
    double weight, smoothing, delta;
    MeanOver mean_over;
    const char *class_weights;
} LossOptions;

// With `class_weights = balanced`: a weight for each input value, which is 1 until the caller fills it in, before the
// net is planned. NULL for any other layer.
float *loss_balanced_weights(const Layer *layer);
