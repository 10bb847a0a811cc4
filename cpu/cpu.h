// The CPU as a device.
#pragma once

#include "base/allowance.h"
#include "device/device.h"

// Uses the best vector level that the processor has, or the lower one that CTRAIN_CPU names (avx512, avx2, portable).
// `threads` of 0 means cpu_usable_cores(). PRECISION_BF16 lets the tuner choose products of bf16 factors; tensors stay
// fp32. It needs cpu_has_bf16. NULL on failure.
Device *cpu_open(size_t threads, Precision precision, Error *error);

// Whether that level has AVX512-BF16. With CTRAIN_EMULATE_BF16 set, a level that spells the instruction out will do.
bool cpu_has_bf16(void);
// Whether a text holds the Device.identity of a CPU in bf16. Accepts NULL.
bool cpu_was_bf16(const char *text);
