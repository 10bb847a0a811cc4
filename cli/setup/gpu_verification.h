// A card is held to the reference before anything trains on it. The verdict is cached for as long as the card, the
// precision, the driver, the libraries and the executable stay the same.
#pragma once

#include "device/self_test/self_test.h"

// By the cached verdict, or else by a brief self-test. False if the card gives wrong results, or fails.
bool gpu_verify(Device *device, Error *error);
// Replaces the verdict by that of a whole self-test.
void gpu_remember_verdict(Device *device, const SelfTestResult *result);
