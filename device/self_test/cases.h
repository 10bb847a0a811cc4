// One case for each operation of device/operations.h, named after it, and one for the runtime.
#pragma once

#include "device/self_test/trial.h"

#define DECLARE_CASE(name, Arguments) Case case_##name;
DEVICE_OPERATIONS(DECLARE_CASE)
Case case_runtime;

// A StepState of random members, on the device. `state` gets a copy. Of `records` records, the last few may not count.
const StepState *put_state(Trial *trial, size_t records, StepState *state);
// What the backward pass of this activation is given of the forward pass.
const void *put_saved(Trial *trial, Activation activation, size_t count);
