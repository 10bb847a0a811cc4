// Tests a GPU against the reference operations on its first use. The verdict is cached for as long as the GPU, the
// precision, the driver, the libraries and the executable stay the same.
#pragma once

#include "device/self_test/self_test.h"

// Uses the cached verdict, or else runs a brief self-test. False if the GPU gives wrong results, or fails.
bool gpu_verify(Device *device, Error *error);
// Replaces the verdict by that of a whole self-test.
void gpu_remember_verdict(Device *device, const SelfTestResult *result);
