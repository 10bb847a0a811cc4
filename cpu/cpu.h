// The CPU as a device.
#pragma once

#include "base/device.h"

// Uses the best vector level that the processor has, or the lower one that CTRAIN_CPU names (avx512, avx2, portable).
// `threads` of 0 means cpu_usable_cores(). NULL on failure.
Device *cpu_open(size_t threads, Error *error);

// The cores that this process may use, by its affinity and its cgroup's quota.
size_t cpu_usable_cores(void);
// The quota alone, from a file like /proc/self/cgroup and the folder where cgroups are mounted. SIZE_MAX if none.
size_t cpu_quota_cores(const char *membership, const char *mount);

// Every operation as plain loops on one thread: what the fast kernels and the GPU are held to.
Device *reference_open(Error *error);

// The DeviceRuntime of a device that computes in host memory. Its `close` frees the Device.
extern const DeviceRuntime host_runtime;
