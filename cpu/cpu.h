// The CPU as a device.
#pragma once

#include "cpu/allowance.h"
#include "device/device.h"

// Uses the best vector level that the processor has, or the lower one that CTRAIN_CPU names (avx512, avx2, portable).
// `threads` of 0 means cpu_usable_cores(). NULL on failure.
Device *cpu_open(size_t threads, Error *error);

// Every operation as plain loops on one thread: what the fast kernels and the GPU are held to.
Device *reference_open(Error *error);

// The DeviceRuntime of a device that computes in host memory. Its `close` frees the Device.
extern const DeviceRuntime host_runtime;
