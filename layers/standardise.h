// Weight standardisation, as a part of a convolution.
#pragma once

#include "layers/batch_norm.h"

enum { TENSOR_GAIN = TENSOR_RUNNING_WEIGHT + 1 }; // a place of its own, so that no one takes it for a statistic

// Amends the last layer, a convolution, as the section's keys say.
extern const SharedKeys standardise_keys;
bool add_standardisation(Builder *builder);

// The weights that a pass convolves with. Standardised ones are computed for each pass, and not kept.
typedef struct {
    Buffer standardised, narrow; // or NO_BUFFER
} PassWeights;

PassWeights pass_weights(Step *step, const Layer *layer);
// These two take addresses.
const float *pass_weights_address(Step *step, const Layer *layer, PassWeights weights);
const void *pass_narrow_weights_address(Step *step, const Layer *layer, PassWeights weights);

// From the gradient of the standardised weights, writes those of the layer's weights and gain.
void standardise_backward_pass(Step *step, const Layer *layer, Buffer gradient);

// Prints the steps of an ONNX formula that leave the standardised weights in `y`.
void standardise_print_steps(const Layer *layer, FILE *formula);
