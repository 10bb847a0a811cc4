// Sums over ranks, by NCCL.
#include "gpu/context.h"

bool gpu_group_id(GpuGroupId *id, Error *error) {
    if (!library_require(LIBRARY_NCCL, error))
        return false;
    const int result = nccl.ncclGetUniqueId(id);
    return result == 0 ||
           fail_machine(error, "NCCL: %s; run with NCCL_DEBUG=WARN for the cause", nccl.ncclGetErrorString(result));
}

bool gpu_has_failed(Device *device) {
    return gpu_of(device)->failed;
}

void gpu_all_reduce(Device *device, float *values, size_t count) {
    Gpu *gpu = gpu_of(device);
    if (gpu->failed || !gpu->group)
        return;
    const int result = nccl.ncclAllReduce(values, values, count, NCCL_FLOAT, NCCL_SUM, gpu->group, gpu->queue);
    if (result)
        gpu_fail(gpu, "ncclAllReduce", nccl.ncclGetErrorString(result));
}

// NCCL connects the ranks, and takes its buffers, on the first sum that needs them. Which it needs depends on the size.
static bool connect_ranks(Device *device, Error *error) {
    const size_t bytes = 16 * MIB;
    float *values = device->runtime.allocate(device, bytes, error);
    if (!values)
        return false;
    device->runtime.zero(device, values, bytes);
    gpu_all_reduce(device, values, 1);
    gpu_all_reduce(device, values, bytes / sizeof(float));
    const bool done = device->runtime.synchronize(device, error);
    device->runtime.release(device, values);
    return done;
}

bool gpu_group_join(Device *device, const GpuGroupId *id, size_t rank, size_t ranks, Error *error) {
    Gpu *gpu = gpu_of(device);
    if (!library_require(LIBRARY_NCCL, error))
        return false;
    const size_t before = memory_in_use(gpu);
    void *group = NULL;
    const int result = nccl.ncclCommInitRank(&group, (int)ranks, *id, (int)rank);
    if (result)
        return fail_machine(error,
                            "cuda:%zu: rank %zu cannot join the others: %s; each rank needs a card of its own, "
                            "and NCCL_DEBUG=WARN shows the cause",
                            gpu->index, rank, nccl.ncclGetErrorString(result));
    gpu->group = group;
    const bool connected = connect_ranks(device, error);
    memory_note_startup(gpu, before);
    return connected;
}
