// A card is held to the reference before anything trains on it. The verdict is cached for as long as the card, the
// precision, the driver, the libraries and the executable stay the same.
#pragma once

#include "device/self_test/self_test.h"

// By the cached verdict, or else by a brief self-test. False if the card gives wrong results, or fails.
bool card_check(Device *device, Error *error);
// Replaces the verdict by that of a whole self-test.
void card_check_remember(Device *device, const SelfTestResult *result);
