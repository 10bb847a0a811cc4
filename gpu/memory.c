// The GPU's memory: allocations, and what the process takes beside them.
#include "gpu/context.h"

#include <limits.h>
#include <stdlib.h>
#include <unistd.h>

enum { MAX_PROCESSES = 256 };

static void *address_of(CUdeviceptr pointer) {
    return (void *)(uintptr_t)pointer; // NOLINT(performance-no-int-to-ptr): the driver's addresses are integers
}

void *memory_reserve(Gpu *gpu, size_t bytes) {
    CUdeviceptr pointer = 0;
    return DRIVER(gpu, cuMemAlloc, &pointer, bytes) ? address_of(pointer) : NULL;
}

void memory_return(void *reserved) {
    if (reserved)
        driver.cuMemFree(device_pointer(reserved));
}

static size_t available_bytes(Device *device) {
    size_t available = 0;
    size_t total = 0;
    return driver.cuMemGetInfo(&available, &total) == CUDA_SUCCESS ? min_size(available, device->total_bytes) : 0;
}

static void *allocate(Device *device, size_t bytes, Error *error) {
    Gpu *gpu = gpu_of(device);
    Allocation *allocations =
        allocated_or_fail(realloc(gpu->allocations, (gpu->allocation_count + 1) * sizeof *allocations), error);
    if (!allocations)
        return NULL;
    gpu->allocations = allocations;
    CUdeviceptr pointer = 0;
    const CUresult result = driver.cuMemAlloc(&pointer, max_size(bytes, 1));
    if (result != CUDA_SUCCESS) {
        error_set(error, STATUS_MACHINE,
                  "cuda:%zu: cannot allocate %zu MiB, with %zu MiB free: %s; close other programs on the card, or "
                  "lower --gpu-memory-fraction",
                  gpu->index, divide_up(bytes, MIB), available_bytes(device) / MIB, driver_message(result));
        return NULL;
    }
    allocations[gpu->allocation_count++] = (Allocation){address_of(pointer), bytes};
    return address_of(pointer);
}

// Freeing need not wait for queued work, so this does.
static void release(Device *device, void *memory) {
    Gpu *gpu = gpu_of(device);
    for (size_t i = 0; i < gpu->allocation_count; i++)
        if (gpu->allocations[i].address == memory) {
            gpu->allocations[i] = gpu->allocations[--gpu->allocation_count];
            queue_drain(gpu);
            gpu_check(gpu, driver.cuMemFree(device_pointer(memory)), "cuMemFree");
            return;
        }
}

static void *allocate_host(Device *device, size_t bytes, Error *error) {
    void *memory = NULL;
    const CUresult result = driver.cuMemHostAlloc(&memory, max_size(bytes, 1), 0);
    if (result == CUDA_SUCCESS)
        return memory;
    error_set(error, STATUS_MACHINE, "cuda:%zu: cannot pin %zu MiB of host memory: %s; use a smaller batch",
              gpu_of(device)->index, divide_up(bytes, MIB), driver_message(result));
    return NULL;
}

static void release_host(Device *device, void *memory) {
    if (!memory)
        return;
    queue_drain(gpu_of(device));
    gpu_check(gpu_of(device), driver.cuMemFreeHost(memory), "cuMemFreeHost");
}

size_t memory_in_use(Gpu *gpu) {
    NvmlMemory memory = {0};
    if (gpu->monitor && nvml.nvmlDeviceGetMemoryInfo(gpu->monitor, &memory) == 0)
        return memory.used;
    return gpu->context ? memory_watch(gpu) : SIZE_MAX;
}

// The driver's own figure for this process; 0 where it gives none, as in many containers.
static size_t process_bytes(const Gpu *gpu) {
    NvmlProcess processes[MAX_PROCESSES];
    unsigned count = MAX_PROCESSES;
    if (!gpu->monitor || nvml.nvmlDeviceGetComputeRunningProcesses_v3(gpu->monitor, &count, processes))
        return 0;
    for (unsigned i = 0; i < count; i++)
        if (processes[i].pid == (unsigned)getpid() && processes[i].bytes != ULLONG_MAX)
            return processes[i].bytes;
    return 0;
}

// The driver's figure is the best, since other programs may take or free memory meanwhile. Without NVML nothing tells
// their memory from the context's, which is taken to be 1 GiB at most.
void memory_note_startup(Gpu *gpu, size_t before) {
    const size_t own = process_bytes(gpu), all = memory_in_use(gpu);
    if (own)
        gpu->startup_bytes = own;
    else
        gpu->startup_bytes += before == SIZE_MAX ? min_size(all, 1024 * MIB) : max_size(all, before) - before;
}

// Without a figure for the process, growth is read off the whole GPU. The calls that are watched are brief, so that
// little of what other programs take is mistaken for ours.
size_t memory_watch(Gpu *gpu) {
    return gpu->device.total_bytes - available_bytes(&gpu->device);
}

void memory_note_growth(Gpu *gpu, size_t watched) {
    gpu->later_bytes += max_size(memory_watch(gpu), watched) - watched;
}

void memory_note_release(Gpu *gpu, size_t watched) {
    gpu->later_bytes -= min_size(watched - min_size(memory_watch(gpu), watched), gpu->later_bytes);
}

static size_t allocated_bytes(const Gpu *gpu) {
    size_t bytes = 0;
    for (size_t i = 0; i < gpu->allocation_count; i++)
        bytes += gpu->allocations[i].bytes;
    return bytes;
}

static size_t taken_bytes(Device *device) {
    const Gpu *gpu = gpu_of(device);
    const size_t own = process_bytes(gpu), allocated = allocated_bytes(gpu);
    return own ? max_size(own, allocated) : gpu->startup_bytes + gpu->later_bytes + allocated;
}

static size_t taken_beside_allocations(Device *device) {
    return taken_bytes(device) - allocated_bytes(gpu_of(device));
}

// Kernels are loaded on first use, graphs take memory, and allocations are rounded up to 2 MiB: hence a margin over
// what start-up took. Where most of the margin is spent already, the figure grows.
static size_t overhead_bytes(Device *device) {
    const size_t margin = min_size(max_size(device->total_bytes / 32, 96 * MIB), 1024 * MIB);
    return max_size(gpu_of(device)->startup_bytes + margin, taken_beside_allocations(device) + margin / 2);
}

// What can be allocated while leaving room for the part of the overhead that is still to come.
static size_t allocatable_bytes(Device *device) {
    const size_t taken = taken_beside_allocations(device), later = max_size(overhead_bytes(device), taken) - taken;
    return max_size(available_bytes(device), later) - later;
}

void memory_offer(DeviceRuntime *runtime) {
    runtime->allocate = allocate;
    runtime->release = release;
    runtime->allocate_host = allocate_host;
    runtime->release_host = release_host;
    runtime->overhead_bytes = overhead_bytes;
    runtime->taken_bytes = taken_bytes;
    runtime->available_bytes = allocatable_bytes;
}
