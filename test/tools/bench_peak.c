// Prints the GFLOP/s of nothing but multiply-adds on all usable cores, at the vector level that ctrain would use.
#include "base/clock.h"
#include "cpu/backend.h"
#include "cpu/cpu.h"

#include <math.h>
#include <stdio.h>
#include <string.h>

// Enough independent sums to fill two pipelines of five stages.
enum { SUMS = 12, STEPS = 2000000, TRIALS = 100 };

#define KERNEL(name, lanes, attributes)                                                                     \
    attributes static void name(const void *context, size_t task, size_t thread) {                          \
        (void)context, (void)task, (void)thread;                                                            \
        typedef float Vec __attribute__((vector_size((lanes) * sizeof(float))));                            \
        volatile Vec unknown = {0};                                                                         \
        const Vec factor = unknown;                                                                         \
        Vec sums[SUMS];                                                                                     \
        _Pragma("GCC unroll 12") for (size_t i = 0; i < SUMS; i++) sums[i] = unknown;                       \
        for (size_t step = 0; step < STEPS; step++) {                                                       \
            _Pragma("GCC unroll 12") for (size_t i = 0; i < SUMS; i++) sums[i] = sums[i] * factor + factor; \
        }                                                                                                   \
        _Pragma("GCC unroll 12") for (size_t i = 0; i < SUMS; i++) unknown = sums[i];                       \
    }

// Clang fuses a·b + c by default; GCC does not in ISO C.
#ifndef __clang__
#pragma GCC optimize("fp-contract=fast")
#endif

KERNEL(portable, 4, )
#ifdef __x86_64__
KERNEL(avx2, 8, __attribute__((target("avx2,fma"))))
KERNEL(avx512, 16, __attribute__((target("avx512f"))))
#endif

static const struct {
    const char *level;
    size_t lanes;
    Task task;
} KERNELS[] = {
#ifdef __x86_64__
    {"AVX-512", 16, avx512},
    {"AVX2", 8, avx2},
#endif
    {"portable", 4, portable},
};

int main(void) {
    Error error;
    Device *device = cpu_open(0, PRECISION_FP32, &error);
    if (!device) {
        fprintf(stderr, "%s\n", error.message);
        return 1;
    }
    const Cpu *cpu = cpu_of(device);
    size_t level = 0;
    while (level + 1 < LENGTH(KERNELS) && !strstr(device->name, KERNELS[level].level))
        level++;
    double best = INFINITY;
    for (size_t trial = 0; trial < TRIALS; trial++) {
        const double start = clock_seconds();
        workers_run(cpu->workers, cpu->threads, KERNELS[level].task, NULL);
        best = fmin(best, clock_seconds() - start);
    }
    printf("%.1f\n", 2.0 * SUMS * STEPS * (double)(KERNELS[level].lanes * cpu->threads) / best / 1e9);
    device->runtime.close(device);
    return 0;
}
