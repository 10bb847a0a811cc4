// The order of work on the GPU: one stream for the step, and one for batches.
#include "base/log.h"
#include "gpu/context.h"

#include <time.h>

bool gpu_fail(Gpu *gpu, const char *call, const char *cause) {
    if (!gpu->failed)
        error_set(&gpu->failure, STATUS_MACHINE, "cuda:%zu: %s: %s", gpu->index, call, cause);
    gpu->failed = true;
    return false;
}

void gpu_refuse(Gpu *gpu, Attempt outcome, const char *call, const char *cause) {
    if (!gpu->on_trial) {
        gpu_fail(gpu, call, cause);
        return;
    }
    if (gpu->outcome == ATTEMPT_RAN && !gpu->failed)
        log_info("An algorithm is passed over: %s: %s", call, cause);
    gpu->outcome = outcome;
}

bool gpu_check(Gpu *gpu, CUresult result, const char *call) {
    return result == CUDA_SUCCESS || gpu_fail(gpu, call, driver_message(result));
}

// False, and a failure of the device, if NCCL has lost another rank.
static bool group_is_sound(Gpu *gpu) {
    int state = 0;
    const int result = nccl.ncclCommGetAsyncError(gpu->group, &state);
    return (!result && !state) ||
           gpu_fail(gpu, "NCCL lost a link to another rank", nccl.ncclGetErrorString(result ? result : state));
}

// After a failure the other ranks may never finish a sum, which ncclCommDestroy would wait for.
void group_leave(Gpu *gpu) {
    if (gpu->group)
        (gpu->failed ? nccl.ncclCommAbort : nccl.ncclCommDestroy)(gpu->group);
    gpu->group = NULL;
}

// An all-reduce never ends if its link has failed, so with several ranks a wait polls NCCL for errors.
bool queue_wait(Gpu *gpu, CUevent event) {
    const struct timespec pause = {.tv_nsec = 50000};
    while (gpu->group && !gpu->failed && driver.cuEventQuery(event) == CUDA_ERROR_NOT_READY && group_is_sound(gpu))
        nanosleep(&pause, NULL);
    return DRIVER(gpu, cuEventSynchronize, event);
}

// The step's stream waits for every copy, so it alone needs waiting for.
static bool wait_idle(Gpu *gpu) {
    return DRIVER(gpu, cuEventRecord, gpu->idle, gpu->queue) && queue_wait(gpu, gpu->idle);
}

static void zero(Device *device, void *memory, size_t bytes) {
    Gpu *gpu = gpu_of(device);
    (void)(bytes && DRIVER(gpu, cuMemsetD8Async, device_pointer(memory), 0, bytes, gpu->queue));
}

static void copy(Device *device, void *to, const void *from, size_t bytes) {
    Gpu *gpu = gpu_of(device);
    (void)(bytes && DRIVER(gpu, cuMemcpyDtoDAsync, device_pointer(to), device_pointer(from), bytes, gpu->queue));
}

// A copy to or from unpinned memory blocks inside the driver, so the wait that can fail comes first.
static void upload(Device *device, void *to, const void *host, size_t bytes) {
    Gpu *gpu = gpu_of(device);
    (void)(bytes && wait_idle(gpu) && DRIVER(gpu, cuMemcpyHtoDAsync, device_pointer(to), host, bytes, gpu->queue) &&
           DRIVER(gpu, cuStreamSynchronize, gpu->queue));
}

static void download(Device *device, void *host, const void *from, size_t bytes) {
    Gpu *gpu = gpu_of(device);
    (void)(bytes && wait_idle(gpu) && DRIVER(gpu, cuMemcpyDtoHAsync, host, device_pointer(from), bytes, gpu->queue) &&
           DRIVER(gpu, cuStreamSynchronize, gpu->queue));
}

// All readers of the last slot are queued by now, so this is where its `consumed` event goes. A slot's first copy
// waits for everything, since anything may have used its memory.
static void send_batch(Device *device, size_t index, void *to, const void *host, size_t bytes) {
    Gpu *gpu = gpu_of(device);
    Slot *slot = &gpu->slots[index];
    (void)(DRIVER(gpu, cuEventRecord, gpu->slots[gpu->last_slot].consumed, gpu->queue) &&
           (slot->used || DRIVER(gpu, cuEventRecord, slot->consumed, gpu->queue)) &&
           DRIVER(gpu, cuStreamWaitEvent, gpu->copy_queue, slot->consumed, 0) &&
           DRIVER(gpu, cuMemcpyHtoDAsync, device_pointer(to), host, bytes, gpu->copy_queue) &&
           DRIVER(gpu, cuEventRecord, slot->copied, gpu->copy_queue) &&
           DRIVER(gpu, cuStreamWaitEvent, gpu->queue, slot->copied, 0));
    slot->used = true;
    gpu->last_slot = index;
}

static void wait_sent(Device *device, size_t index) {
    Gpu *gpu = gpu_of(device);
    queue_wait(gpu, gpu->slots[index].copied);
}

// After a failure the sums may never end, so the group is left first. NCCL waits for the graphs that hold them.
void queue_drain(Gpu *gpu) {
    if (wait_idle(gpu) || !gpu->copy_queue)
        return;
    gpu->device.runtime.forget(&gpu->device);
    group_leave(gpu);
    driver.cuStreamSynchronize(gpu->copy_queue);
    driver.cuStreamSynchronize(gpu->queue);
}

static bool synchronize(Device *device, Error *error) {
    Gpu *gpu = gpu_of(device);
    gpu->slots[0].used = gpu->slots[1].used = false;
    if (wait_idle(gpu))
        return true;
    return fail_machine(error, "%s; check the card with nvidia-smi and `ctrain devices --self-test`",
                        gpu->failure.message);
}

void queue_offer(DeviceRuntime *runtime) {
    runtime->zero = zero;
    runtime->copy = copy;
    runtime->upload = upload;
    runtime->download = download;
    runtime->send = send_batch;
    runtime->wait_sent = wait_sent;
    runtime->synchronize = synchronize;
}

// The host sleeps while it waits for an event, and leaves its core to the loader.
bool queue_open(Gpu *gpu) {
    const unsigned timed = CU_EVENT_BLOCKING_SYNC, untimed = timed | CU_EVENT_DISABLE_TIMING;
    for (size_t i = 0; i < LENGTH(gpu->slots); i++)
        if (!DRIVER(gpu, cuEventCreate, &gpu->slots[i].copied, untimed) ||
            !DRIVER(gpu, cuEventCreate, &gpu->slots[i].consumed, untimed))
            return false;
    return DRIVER(gpu, cuEventCreate, &gpu->idle, untimed) && DRIVER(gpu, cuEventCreate, &gpu->started, timed) &&
           DRIVER(gpu, cuEventCreate, &gpu->ended, timed) &&
           DRIVER(gpu, cuStreamCreate, &gpu->queue, CU_STREAM_NON_BLOCKING) &&
           DRIVER(gpu, cuStreamCreate, &gpu->copy_queue, CU_STREAM_NON_BLOCKING);
}

void queue_close(Gpu *gpu) {
    const CUevent events[] = {gpu->slots[0].copied,
                              gpu->slots[0].consumed,
                              gpu->slots[1].copied,
                              gpu->slots[1].consumed,
                              gpu->idle,
                              gpu->started,
                              gpu->ended};
    for (size_t i = 0; i < LENGTH(events); i++)
        if (events[i])
            driver.cuEventDestroy(events[i]);
    if (gpu->queue)
        driver.cuStreamDestroy(gpu->queue);
    if (gpu->copy_queue)
        driver.cuStreamDestroy(gpu->copy_queue);
}
