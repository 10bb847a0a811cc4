// Calls recorded as CUDA graphs: the steps, and the algorithms that are tried and timed as a step would run them.
#include "base/log.h"
#include "gpu/context.h"

#include <math.h>

static void destroy(CUgraphExec graph) {
    if (graph)
        driver.cuGraphExecDestroy(graph);
}

// NULL if the calls cannot be recorded, with the reason in Gpu.failure. That is no failure of the device, since nothing
// runs during a capture; a GPU that has really failed shows it again on the next call.
static CUgraphExec capture(Gpu *gpu, Enqueue *enqueue, void *context, size_t runs, bool upload) {
    CUgraph graph = NULL;
    CUgraphExec executable = NULL;
    const bool had_failed = gpu->failed, was_on_trial = gpu->on_trial;
    gpu->on_trial = false;
    // Thread-local mode leaves the loader's threads free.
    if (DRIVER(gpu, cuStreamBeginCapture, gpu->queue, CU_STREAM_CAPTURE_MODE_THREAD_LOCAL)) {
        for (size_t i = 0; i < runs; i++)
            enqueue(context);
        gpu_check(gpu, driver.cuStreamEndCapture(gpu->queue, &graph), "cuStreamEndCapture");
    }
    if (!DRIVER(gpu, cuGraphInstantiateWithFlags, &executable, graph, 0))
        executable = NULL;
    if (upload && !DRIVER(gpu, cuGraphUpload, executable, gpu->queue)) {
        destroy(executable);
        executable = NULL;
    }
    if (graph)
        driver.cuGraphDestroy(graph);
    gpu->failed = had_failed;
    gpu->on_trial = was_on_trial;
    return executable;
}

// The plain run comes first, so that the libraries load their kernels outside a capture.
static Attempt attempt(Device *device, Enqueue *enqueue, void *context) {
    Gpu *gpu = gpu_of(device);
    gpu->on_trial = true;
    gpu->outcome = ATTEMPT_RAN;
    const size_t before = memory_watch(gpu);
    enqueue(context);
    if (gpu->graphs && gpu->outcome == ATTEMPT_RAN) {
        CUgraphExec graph = capture(gpu, enqueue, context, 1, false);
        gpu->outcome = graph ? ATTEMPT_RAN : ATTEMPT_UNRECORDABLE;
        destroy(graph);
    }
    memory_note_growth(gpu, before);
    gpu->on_trial = false;
    return gpu->outcome;
}

// By the GPU's own clock. An untimed launch goes ahead, and keeps the GPU busy while the timed one is queued.
static double time_runs(Device *device, Enqueue *enqueue, void *context, size_t runs) {
    Gpu *gpu = gpu_of(device);
    gpu->on_trial = true;
    gpu->outcome = ATTEMPT_RAN;
    CUgraphExec graph = gpu->graphs ? capture(gpu, enqueue, context, runs, false) : NULL;
    if (graph)
        (void)(DRIVER(gpu, cuGraphLaunch, graph, gpu->queue) && DRIVER(gpu, cuEventRecord, gpu->started, gpu->queue) &&
               DRIVER(gpu, cuGraphLaunch, graph, gpu->queue));
    else if (DRIVER(gpu, cuEventRecord, gpu->started, gpu->queue))
        for (size_t i = 0; i < runs && gpu->outcome == ATTEMPT_RAN; i++)
            enqueue(context);
    float milliseconds = 0;
    (void)(DRIVER(gpu, cuEventRecord, gpu->ended, gpu->queue) && queue_wait(gpu, gpu->ended) &&
           DRIVER(gpu, cuEventElapsedTime, &milliseconds, gpu->started, gpu->ended));
    destroy(graph);
    gpu->on_trial = false;
    return gpu->outcome == ATTEMPT_RAN ? fmax(1e-3 * milliseconds / (double)runs, 1e-9) : 0;
}

// The driver keeps a graph until its launches have finished.
static void drop(Gpu *gpu, size_t key) {
    if (!gpu->recordings[key])
        return;
    const size_t before = memory_watch(gpu);
    destroy(gpu->recordings[key]);
    gpu->recordings[key] = NULL;
    memory_note_release(gpu, before);
}

// Uploading makes the graph take its memory now, and not in step 1.
static bool record(Device *device, size_t key, Enqueue *enqueue, void *context) {
    Gpu *gpu = gpu_of(device);
    drop(gpu, key);
    if (!gpu->graphs)
        return false;
    const size_t before = memory_watch(gpu);
    gpu->recordings[key] = capture(gpu, enqueue, context, 1, true);
    memory_note_growth(gpu, before);
    gpu->graphs = gpu->recordings[key] != NULL;
    if (!gpu->graphs && !gpu->failed)
        log_warning("%s; going on without CUDA graphs, which is slower", gpu->failure.message);
    return gpu->graphs;
}

static void run(Device *device, size_t key, Enqueue *enqueue, void *context) {
    Gpu *gpu = gpu_of(device);
    if (gpu->recordings[key])
        (void)DRIVER(gpu, cuGraphLaunch, gpu->recordings[key], gpu->queue);
    else
        enqueue(context);
}

static void forget(Device *device) {
    Gpu *gpu = gpu_of(device);
    for (size_t key = 0; key < DEVICE_RECORDINGS; key++)
        drop(gpu, key);
    gpu->slots[0].used = gpu->slots[1].used = false;
}

void graphs_offer(DeviceRuntime *runtime) {
    runtime->attempt = attempt;
    runtime->time = time_runs;
    runtime->record = record;
    runtime->run = run;
    runtime->forget = forget;
}
