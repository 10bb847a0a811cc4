// One case for each operation of device/device.h, named after it, and one for the runtime.
#pragma once

#include "device/self_test/trial.h"

Case case_conv_forward, case_conv_data_gradient, case_conv_weight_gradient;
Case case_activate, case_activate_backward, case_dropout, case_add, case_copy_channels, case_unpack;
Case case_moments, case_norm_prepare, case_norm_apply, case_norm_backward;
Case case_pool, case_pool_backward, case_lrn, case_lrn_backward;
Case case_softmax, case_softmax_backward, case_loss, case_accuracy;
Case case_update, case_narrow, case_squared_norm, case_blend, case_runtime;

// A StepState of random members, on the device. `state` gets a copy. Of `records` records, the last few may not count.
const StepState *put_state(Trial *trial, size_t records, StepState *state);
