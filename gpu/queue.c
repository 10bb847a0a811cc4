// The order of work on the card: one stream for the step, one for batches, and steps recorded as CUDA graphs.
#include "base/log.h"
#include "gpu/card.h"

#include <sched.h>

bool gpu_fail(Gpu *gpu, const char *call, const char *cause) {
    if (!gpu->failed)
        error_set(&gpu->failure, STATUS_MACHINE, "cuda:%zu: %s: %s", gpu->index, call, cause);
    gpu->failed = true;
    return false;
}

bool gpu_check(Gpu *gpu, CUresult result, const char *call) {
    return result == CUDA_SUCCESS || gpu_fail(gpu, call, driver_message(result));
}

// A sum whose link has died never ends, so in a group a wait keeps asking NCCL.
static bool wait_for(Gpu *gpu, CUevent event) {
    while (gpu->group && !gpu->failed && driver.cuEventQuery(event) == CUDA_ERROR_NOT_READY && group_is_sound(gpu))
        sched_yield();
    return DRIVER(gpu, cuEventSynchronize, event);
}

// The step's stream waits for every copy, so it alone needs waiting for.
static bool wait_idle(Gpu *gpu) {
    return DRIVER(gpu, cuEventRecord, gpu->idle, gpu->queue) && wait_for(gpu, gpu->idle);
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
    wait_for(gpu, gpu->slots[index].copied);
}

// Nothing runs during a capture, so where one fails the same calls can still be queued plainly.
static CUgraphExec record(Gpu *gpu, void (*enqueue)(void *), void *context) {
    CUgraph graph = NULL;
    CUgraphExec executable = NULL;
    // Thread-local mode leaves the loader's threads free.
    if (DRIVER(gpu, cuStreamBeginCapture, gpu->queue, CU_STREAM_CAPTURE_MODE_THREAD_LOCAL)) {
        enqueue(context);
        gpu_check(gpu, driver.cuStreamEndCapture(gpu->queue, &graph), "cuStreamEndCapture");
    }
    if (!DRIVER(gpu, cuGraphInstantiateWithFlags, &executable, graph, 0)) {
        log_warning("%s; going on without CUDA graphs, which is slower", gpu->failure.message);
        executable = NULL;
        gpu->failed = gpu->graphs = false;
    }
    if (graph)
        driver.cuGraphDestroy(graph);
    return executable;
}

// The first call of a key runs plainly, so that the libraries load their kernels outside a capture.
static void run(Device *device, size_t key, void (*enqueue)(void *), void *context) {
    Gpu *gpu = gpu_of(device);
    Recording *recording = &gpu->recordings[key];
    gpu->in_step = true;
    if (gpu->graphs && recording->warmed && !recording->graph && wait_idle(gpu))
        recording->graph = record(gpu, enqueue, context);
    recording->warmed = true;
    if (recording->graph)
        (void)DRIVER(gpu, cuGraphLaunch, recording->graph, gpu->queue);
    else
        enqueue(context);
    gpu->in_step = false;
}

// The driver keeps a graph until its launches have finished.
static void forget(Device *device) {
    Gpu *gpu = gpu_of(device);
    for (size_t key = 0; key < DEVICE_RECORDINGS; key++) {
        if (gpu->recordings[key].graph)
            driver.cuGraphExecDestroy(gpu->recordings[key].graph);
        gpu->recordings[key] = (Recording){0};
    }
    gpu->slots[0].used = gpu->slots[1].used = false;
}

// After a failure the sums may never end, so the group is left first. NCCL waits for the graphs that hold them.
void queue_drain(Gpu *gpu) {
    if (wait_idle(gpu) || !gpu->copy_queue)
        return;
    forget(&gpu->device);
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
    runtime->run = run;
    runtime->forget = forget;
    runtime->synchronize = synchronize;
}

bool queue_open(Gpu *gpu) {
    for (size_t i = 0; i < LENGTH(gpu->slots); i++)
        if (!DRIVER(gpu, cuEventCreate, &gpu->slots[i].copied, CU_EVENT_DISABLE_TIMING) ||
            !DRIVER(gpu, cuEventCreate, &gpu->slots[i].consumed, CU_EVENT_DISABLE_TIMING))
            return false;
    return DRIVER(gpu, cuEventCreate, &gpu->idle, CU_EVENT_DISABLE_TIMING) &&
           DRIVER(gpu, cuStreamCreate, &gpu->queue, CU_STREAM_NON_BLOCKING) &&
           DRIVER(gpu, cuStreamCreate, &gpu->copy_queue, CU_STREAM_NON_BLOCKING);
}

void queue_close(Gpu *gpu) {
    for (size_t i = 0; i < LENGTH(gpu->slots); i++) {
        if (gpu->slots[i].copied)
            driver.cuEventDestroy(gpu->slots[i].copied);
        if (gpu->slots[i].consumed)
            driver.cuEventDestroy(gpu->slots[i].consumed);
    }
    if (gpu->idle)
        driver.cuEventDestroy(gpu->idle);
    if (gpu->queue)
        driver.cuStreamDestroy(gpu->queue);
    if (gpu->copy_queue)
        driver.cuStreamDestroy(gpu->copy_queue);
}
