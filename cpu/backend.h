// What the CPU device shares with its kernels.
#pragma once

#include "cpu/workers.h"
#include "device/device.h"

// Work is cut finer than the number of threads, so that a thread that falls behind can be relieved.
enum { TASKS_PER_THREAD = 8 };

typedef struct {
    Device device;
    Workers *workers;
    size_t threads;
    bool has_blas;       // a limit on address space may leave OpenBLAS no room
    size_t cache_floats; // that fit one core's second-level cache
    // Scratch that only one thread ever touches, `home_floats` for each. A workspace lies wherever the plan put it, so
    // its lines must first be taken from another core's cache, which is slow between chiplets or sockets.
    float *homes;
    size_t home_floats;
    double *task_sums; // one per task, TASKS_PER_THREAD · threads
} Cpu;

static inline const Cpu *cpu_of(const Device *device) {
    return (const Cpu *)device;
}

// cpu/kernels/ is compiled once for each of these.
extern const DeviceOperations operations_portable, operations_avx2, operations_avx512;
