// The key `freeze` of [train].
#pragma once

#include "net/net.h"

// Stops the layers that it names from learning, and their norms' statistics from moving. Call it before the net's
// gradients are worked out.
bool net_freeze(Net *net, const Config *config, Error *error);
