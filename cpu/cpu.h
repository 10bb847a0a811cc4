// The CPU as a device.
#pragma once

#include "base/allowance.h"
#include "device/device.h"

// Uses the best vector level that the processor has, or the lower one that CTRAIN_CPU names (avx512, avx2, portable).
// `threads` of 0 means cpu_usable_cores(). NULL on failure.
Device *cpu_open(size_t threads, Error *error);
