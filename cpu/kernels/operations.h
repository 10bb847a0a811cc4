// The operations of device/operations.h at one vector level.
#pragma once

#include "cpu/kernels/tasks.h"

ListAlgorithms conv_algorithms PER_LEVEL(conv_algorithms);
ConvFusions conv_fusions PER_LEVEL(conv_fusions);
#define DECLARE_SCRATCH(name) ScratchBytes name PER_LEVEL(name);
DEVICE_SCRATCHES(DECLARE_SCRATCH)
#define DECLARE_OPERATION(name, Arguments) void name(Device *, const Arguments *) PER_LEVEL(name);
DEVICE_OPERATIONS(DECLARE_OPERATION)
