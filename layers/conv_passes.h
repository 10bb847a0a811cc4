// The hooks that convolutions and dense layers share.
#pragma once

#include "net/step.h"

Buffer conv_forward_pass(Step *step, const Layer *layer, const Fusion *fusion);
Deferred conv_deferred_pass(Step *step, const Layer *layer, const Fusion *fusion);
void conv_backward_pass(Step *step, const Layer *layer, const Fusion *fusion, Buffer dy);
