// An open GPU with its CUDA context, and what the files of this folder offer each other.
#pragma once

#include "gpu/kernels/arguments.h"
#include "gpu/libraries.h"

#define MIB ((size_t)1 << 20)

#define PLAIN_ID(name, Arguments) KERNEL_##name,
#define VARIANT_ID(name, suffix, ...) KERNEL_##name##suffix,
#define PACKED_IDS(name, Arguments) KERNEL_VARIANTS(VARIANT_ID, name, Arguments)
typedef enum { PACKED_KERNELS(PACKED_IDS) PLAIN_KERNELS(PLAIN_ID) KERNEL_COUNT } KernelId;

typedef struct {
    CUfunction function;
    size_t resident_blocks; // that the whole GPU runs at once
} Kernel;

// One of the two places that batches are sent to.
typedef struct {
    CUevent copied, consumed;
    bool used;
} Slot;

typedef struct {
    void *address;
    size_t bytes;
} Allocation;

typedef struct Convolutions Convolutions;

typedef struct {
    Device device; // first, so that a Device * is a Gpu *
    GpuInfo card;
    size_t index;
    CUdevice handle;
    CUcontext context;
    CUstream queue, copy_queue;
    bool failed;
    Error failure;
    bool on_trial;   // inside `attempt` or `time`
    Attempt outcome; // of that trial so far

    CUmodule module;
    Kernel kernels[KERNEL_COUNT];
    double *square_partials; // one for each resident block of `squares`
    uint32_t *arrivals;      // as in Summing
    cublasHandle_t cublas;
    void *cublas_workspace;
    cudnnHandle_t cudnn;
    Convolutions *convolutions;
    void *group; // NCCL's

    CUevent idle;           // marks the end of the queue for a wait
    CUevent started, ended; // of a timing
    Slot slots[2];
    size_t last_slot;
    bool graphs;
    CUgraphExec recordings[DEVICE_RECORDINGS];

    void *monitor; // NVML's handle, or NULL
    Allocation *allocations;
    size_t allocation_count;
    size_t startup_bytes; // that the context and the libraries took while they started
    size_t later_bytes;   // that they were seen to take since, where the driver has no figure for the process
} Gpu;

static inline Gpu *gpu_of(Device *device) {
    return (Gpu *)device;
}

static inline bool gpu_is_bf16(const Gpu *gpu) {
    return gpu->device.precision == PRECISION_BF16;
}

static inline CUdeviceptr device_pointer(const void *address) {
    return (CUdeviceptr)(uintptr_t)address;
}

// Keeps the first failure for `synchronize`, and is false. After a failure no more work is queued.
bool gpu_fail(Gpu *gpu, const char *call, const char *cause);
// For a library that fails to run an algorithm: a failure too, unless the algorithm is on trial.
void gpu_refuse(Gpu *gpu, Attempt outcome, const char *call, const char *cause);
bool gpu_check(Gpu *gpu, CUresult result, const char *call);
// Calls the driver unless something has failed; true on success.
#define DRIVER(gpu, function, ...) (!(gpu)->failed && gpu_check(gpu, driver.function(__VA_ARGS__), #function))

// survey.c
bool card_describe(size_t index, CUdevice *handle, GpuInfo *card, Error *error);
void *card_monitor(CUdevice handle);

// memory.c
void memory_offer(DeviceRuntime *runtime);
// For the device's own use, so counted as overhead.
void *memory_reserve(Gpu *gpu, size_t bytes);
// Accepts NULL.
void memory_return(void *reserved);
// What all processes together hold of the GPU. Before there is a context, only NVML knows; without it, SIZE_MAX.
size_t memory_in_use(Gpu *gpu);
// Counts as overhead what has been taken since memory_in_use gave `before`.
void memory_note_startup(Gpu *gpu, size_t before);
// These two go around calls in which a library or the driver may take memory for itself.
size_t memory_watch(Gpu *gpu);
void memory_note_growth(Gpu *gpu, size_t watched);
// In its place, around calls that give such memory back.
void memory_note_release(Gpu *gpu, size_t watched);

// queue.c
void queue_offer(DeviceRuntime *runtime);
bool queue_open(Gpu *gpu);
void queue_close(Gpu *gpu);
bool queue_wait(Gpu *gpu, CUevent event);
// Waits until nothing queued can touch memory any more, also after a failure.
void queue_drain(Gpu *gpu);
void group_leave(Gpu *gpu);

// graphs.c
void graphs_offer(DeviceRuntime *runtime);

// operations.c, channels.c, combine.c, convolution.c, group_norm.c and rearrange.c
ListAlgorithms gpu_conv_algorithms;
#define DECLARE_GPU_SCRATCH(name) ScratchBytes gpu_##name;
DEVICE_SCRATCHES(DECLARE_GPU_SCRATCH)
#define DECLARE_GPU_OPERATION(name, Arguments) void gpu_##name(Device *, const Arguments *);
DEVICE_OPERATIONS(DECLARE_GPU_OPERATION)
