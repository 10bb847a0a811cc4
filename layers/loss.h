// The settings of a loss.
#pragma once

#include "net/layer.h"

typedef enum { MEAN_OVER_BATCH, MEAN_OVER_MICRO_BATCH, MEAN_OVER_SAMPLES } MeanOver;

typedef struct {
    double weight, smoothing, delta;
    MeanOver mean_over;
    const char *class_weights;
} LossOptions;

// With `class_weights = balanced`: head_width weights, which are 1 until the caller fills them in, before the net is
// planned. NULL for any other layer.
float *loss_balanced_weights(const Layer *layer);

// A loss finds its input's gradient in the forward pass, and returns that in place of an output. This is its buffer,
// or NO_BUFFER if none is needed.
Buffer loss_gradient_buffer(Step *step, const Layer *layer, const Fusion *fusion);
// The `backward` hook that hands it on.
void loss_backward(Step *step, const Layer *layer, const Fusion *fusion, Buffer dy);
