// GroupNormOp and its backward pass with `per_pixel`.
#pragma once

#include "cpu/kernels/tasks.h"

void layer_norm(const Cpu *cpu, const GroupNormOp *op) PER_LEVEL(layer_norm);
void layer_norm_backward(const Cpu *cpu, const GroupNormBackwardOp *op) PER_LEVEL(layer_norm_backward);
