// Convolutions and dense layers: the algorithms on offer, and running one.
#pragma once

#include "gpu/context.h"

bool convolutions_open(Gpu *gpu);
void convolutions_close(Gpu *gpu);
void convolutions_release(Device *device, const ConvShape *shape, ConvPass pass);
