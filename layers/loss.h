// The settings of a loss.
#pragma once

typedef enum { MEAN_OVER_BATCH, MEAN_OVER_MICRO_BATCH } MeanOver;

typedef struct {
    double weight, smoothing, delta;
    MeanOver mean_over;
} LossOptions;
