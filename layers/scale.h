// The passes that `scale` and `prelu` share. Such a layer's settings start with a ScaleShape.
#pragma once

#include "net/step.h"

Buffer scale_forward_pass(Step *step, const Layer *layer, const Fusion *fusion);
void scale_backward_pass(Step *step, const Layer *layer, const Fusion *fusion, Buffer dy);
// Prints the steps of an ONNX formula that multiply by the layer's weight and add its bias, where it has them.
void scale_print_steps(const Layer *layer, FILE *formula);
