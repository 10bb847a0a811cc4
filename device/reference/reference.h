// The reference device's parts. Each operation is the formula of device/operations.h as plain loops, summed in double.
#pragma once

#include "device/device.h"

double reference_activate(Activation activation, double x);
// `saved` is the input or the output, as activation_needs_input says.
double reference_derivative(Activation activation, double saved);

// Each fills in its own operations.
void reference_add_conv(DeviceOperations *operations);
void reference_add_elementwise(DeviceOperations *operations);
void reference_add_heads(DeviceOperations *operations);
void reference_add_norm(DeviceOperations *operations);
void reference_add_update(DeviceOperations *operations);
void reference_add_windows(DeviceOperations *operations);
