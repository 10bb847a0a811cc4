// The bytes that a launch of each kernel moves, if every tensor that it reads or writes passes through memory once.
// Caches are left out, and so are arrays with a value for each channel or record.
#pragma once

#include "gpu/kernels/arguments.h"

// `element` is the size of an activation in a packed kernel's variant.
#define PACKED_TRAFFIC(name, Arguments) size_t traffic_##name(const Arguments *a, size_t element);
#define PLAIN_TRAFFIC(name, Arguments) size_t traffic_##name(const Arguments *a);
PACKED_KERNELS(PACKED_TRAFFIC)
PLAIN_KERNELS(PLAIN_TRAFFIC)
