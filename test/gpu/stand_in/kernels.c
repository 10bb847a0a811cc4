// Runs the source of gpu/kernels/ on the host. A block's threads are fibers that take turns at each barrier, in one
// order or the other: a missing barrier shows in at least one of them.
#include "test/gpu/stand_in/fibers.h"
#include "test/gpu/stand_in/stand_in.h"
#include "test/gpu/stand_in/traffic.h"

#include <math.h>

typedef struct __attribute__((aligned(16), may_alias)) {
    uint32_t x, y, z, w;
} uint4;

static uint32_t running_thread, running_block, running_blocks;
static void barrier(void);

#define DEVICE_FUNCTION static inline
#define BLOCK_SHARED static
#define UNROLL
#define thread_index() running_thread
#define block_index() running_block
#define block_count() running_blocks
#define narrow_pair(low, high) (narrow(low) | (uint32_t)narrow(high) << 16)
#define multiply_high(a, b) ((uint32_t)((uint64_t)(a) * (b) >> 32))
#define fast_power powf
#define fence() ((void)0) // blocks run one after another here
#define load_fresh(address) (*(address))

static uint32_t count_round(uint32_t *counter, uint32_t last) {
    REQUIRE(is_device_memory(counter, sizeof *counter));
    const uint32_t old = *counter;
    REQUIRE(old <= last); // or an earlier launch has left it dirty
    *counter = old == last ? 0 : old + 1;
    return old;
}

// In the order of the shuffles on a card.
static float reduce_in_warp(float value, uint32_t team, bool largest) {
    static float values[BLOCK_THREADS];
    REQUIRE(team <= WARP_THREADS && (team & (team - 1)) == 0);
    if (team == 1)
        return value;
    values[running_thread] = value;
    barrier();
    float own[WARP_THREADS];
    memcpy(own, values + running_thread / team * team, team * sizeof *own);
    for (uint32_t distance = team / 2; distance > 0; distance /= 2)
        for (uint32_t i = 0; i < distance; i++)
            own[i] = largest ? fmaxf(own[i], own[i + distance]) : own[i] + own[i + distance];
    barrier();
    return own[0];
}

#define sum_in_warp(value, team) reduce_in_warp(value, team, false)
#define largest_in_warp(value, team) reduce_in_warp(value, team, true)

#include "gpu/kernels/kernels.h"

#define VARIANT_ENTRY(name, suffix, Arguments, bf16, width)                          \
    static void run_##name##suffix(const void *arguments) {                          \
        name##_kernel(arguments, (Lanes){bf16, width});                              \
    }                                                                                \
    static size_t move_##name##suffix(const void *arguments) {                       \
        return traffic_##name(arguments, (bf16) ? sizeof(uint16_t) : sizeof(float)); \
    }
#define PLAIN_ENTRY(name, Arguments)                   \
    static void run_##name(const void *arguments) {    \
        name##_kernel(arguments);                      \
    }                                                  \
    static size_t move_##name(const void *arguments) { \
        return traffic_##name(arguments);              \
    }
#define PACKED_ENTRIES(name, Arguments) KERNEL_VARIANTS(VARIANT_ENTRY, name, Arguments)
PACKED_KERNELS(PACKED_ENTRIES)
PLAIN_KERNELS(PLAIN_ENTRY)

struct CUfunc_st {
    const char *name, *family;
    void (*run)(const void *);
    size_t (*moved_bytes)(const void *);
    size_t argument_bytes;
};

#define VARIANT_ROW(name, suffix, Arguments, ...) \
    {"ctrain_" #name #suffix, #name, run_##name##suffix, move_##name##suffix, sizeof(Arguments)},
#define PLAIN_ROW(name, Arguments) VARIANT_ROW(name, , Arguments, )
#define PACKED_ROWS(name, Arguments) KERNEL_VARIANTS(VARIANT_ROW, name, Arguments)
static struct CUfunc_st functions[] = {PACKED_KERNELS(PACKED_ROWS) PLAIN_KERNELS(PLAIN_ROW)};

typedef struct {
    CUfunction function;
    uint32_t blocks;
    max_align_t arguments[16];
} Launch;

static const Launch *running;
static bool on_fiber, at_barrier;

static void barrier(void) {
    REQUIRE(on_fiber); // the first thread ended without one
    at_barrier = true;
    fiber_yield();
}

static void run_thread(void) {
    running->function->run(running->arguments);
}

// True if the thread stopped at a barrier.
static bool resume(void) {
    _Static_assert((int)BLOCK_THREADS <= (int)MAX_FIBERS, "each thread has a fiber");
    at_barrier = false;
    on_fiber = true;
    fiber_resume(running_thread, run_thread);
    on_fiber = false;
    return at_barrier;
}

static void run_block(bool reversed) {
    bool waits = true;
    for (size_t turn = 0; waits; turn++)
        for (uint32_t i = 0; i < BLOCK_THREADS; i++) {
            running_thread = reversed ? BLOCK_THREADS - 1 - i : i;
            if (i == 0)
                waits = resume();
            else if (turn == 0 && !waits)
                run_thread();
            else
                REQUIRE(resume() == waits); // all threads reach a barrier, or none
        }
}

static bool share_a_factor(uint64_t a, uint64_t b) {
    while (b) {
        const uint64_t rest = a % b;
        a = b;
        b = rest;
    }
    return a > 1;
}

// Blocks run in long strides through the grid, so that sums which wrongly share scratch or counters spoil each other.
static void run_launch(const void *data) {
    const bool reversed = setting("STAND_IN_REVERSED", 0);
    running = data;
    running_blocks = running->blocks;
    uint64_t stride = 1 + 3 * (uint64_t)running_blocks / 8;
    while (share_a_factor(stride, running_blocks))
        stride++;
    for (uint32_t i = 0; i < running_blocks; i++) {
        running_block = (uint32_t)((reversed ? running_blocks - 1 - i : i) * stride % running_blocks);
        run_block(reversed);
    }
}

CUresult cuLaunchKernel(CUfunction f, unsigned gridDimX, unsigned gridDimY, unsigned gridDimZ, unsigned blockDimX,
                        unsigned blockDimY, unsigned blockDimZ, unsigned sharedMemBytes, CUstream hStream,
                        void **kernelParams, void **extra) {
    Launch launch = {.function = f, .blocks = gridDimX};
    REQUIRE(gridDimX >= 1 && gridDimX <= INT32_MAX && blockDimX == BLOCK_THREADS);
    REQUIRE(gridDimY * gridDimZ * blockDimY * blockDimZ == 1 && !sharedMemBytes && !extra);
    REQUIRE(f->argument_bytes <= sizeof launch.arguments);
    memcpy(launch.arguments, kernelParams[0], f->argument_bytes);
    counters.largest_grid = max_size(counters.largest_grid, gridDimX);
    const Call call = {f->family, f->moved_bytes(launch.arguments),
                       is_dry() || is_faulty(f->family) ? skip_work : run_launch};
    enqueue(hStream, call, &launch, sizeof launch);
    return CUDA_SUCCESS;
}

CUresult cuModuleLoadData(CUmodule *module, const void *image) {
    const uint32_t fatbin_magic = 0xba55ed50;
    REQUIRE(has_context() && (uintptr_t)image % 8 == 0 && *(const uint32_t *)image == fatbin_magic);
    if (is_faulty(__func__))
        return CUDA_ERROR_NO_BINARY_FOR_GPU;
    *module = (CUmodule)functions;
    return CUDA_SUCCESS;
}

CUresult cuModuleUnload(CUmodule hmod) {
    return CUDA_SUCCESS;
}

CUresult cuModuleGetFunction(CUfunction *hfunc, CUmodule hmod, const char *name) {
    for (*hfunc = functions; *hfunc < functions + LENGTH(functions); ++*hfunc)
        if (strcmp((*hfunc)->name, name) == 0)
            return CUDA_SUCCESS;
    return CUDA_ERROR_NOT_FOUND;
}

CUresult cuOccupancyMaxActiveBlocksPerMultiprocessor(int *numBlocks, CUfunction func, int blockSize,
                                                     size_t dynamicSMemSize) {
    *numBlocks = 1 + (int)(func - functions) % 3; // kernels differ
    return CUDA_SUCCESS;
}
