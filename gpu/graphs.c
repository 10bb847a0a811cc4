// Calls recorded as CUDA graphs: the steps, and the algorithms that are tried and timed as a step would run them.
#include "base/log.h"
#include "gpu/card.h"

#include <math.h>

static void destroy(CUgraphExec graph) {
    if (graph)
        driver.cuGraphExecDestroy(graph);
}

// NULL if the calls cannot be recorded, with the reason in `why`. That is no failure of the device, since nothing runs
// during a capture; a card that has really failed shows it again on the next call.
static CUgraphExec capture(Gpu *gpu, Enqueue *enqueue, void *context, size_t runs, Error *why) {
    CUgraph graph = NULL;
    CUgraphExec executable = NULL;
    const bool had_failed = gpu->failed;
    // Thread-local mode leaves the loader's threads free.
    if (DRIVER(gpu, cuStreamBeginCapture, gpu->queue, CU_STREAM_CAPTURE_MODE_THREAD_LOCAL)) {
        for (size_t i = 0; i < runs; i++)
            enqueue(context);
        gpu_check(gpu, driver.cuStreamEndCapture(gpu->queue, &graph), "cuStreamEndCapture");
    }
    if (!DRIVER(gpu, cuGraphInstantiateWithFlags, &executable, graph, 0))
        executable = NULL;
    // Uploading makes the graph take its memory now, and not in step 1.
    if (!DRIVER(gpu, cuGraphUpload, executable, gpu->queue)) {
        destroy(executable);
        executable = NULL;
        *why = gpu->failure;
        gpu->failed = had_failed;
    }
    if (graph)
        driver.cuGraphDestroy(graph);
    return executable;
}

static void give_up(Gpu *gpu, const Error *why) {
    if (!gpu->failed)
        log_warning("%s; going on without CUDA graphs, which is slower", why->message);
    gpu->graphs = false;
}

// One algorithm that cannot be recorded would cost the whole step its graph, so it counts as refused.
static CUgraphExec capture_on_trial(Gpu *gpu, Enqueue *enqueue, void *context, size_t runs) {
    Error why;
    CUgraphExec graph = capture(gpu, enqueue, context, runs, &why);
    if (!graph)
        gpu_refuse(gpu, "recording a graph", why.message);
    return graph;
}

// The plain run comes first, so that the libraries load their kernels outside a capture.
static bool attempt(Device *device, Enqueue *enqueue, void *context) {
    Gpu *gpu = gpu_of(device);
    gpu->on_trial = true;
    gpu->refused = false;
    const size_t before = memory_watch(gpu);
    enqueue(context);
    if (gpu->graphs && !gpu->refused)
        destroy(capture_on_trial(gpu, enqueue, context, 1));
    memory_note_growth(gpu, before);
    gpu->on_trial = false;
    return !gpu->refused;
}

// By the card's own clock. An untimed launch goes ahead, and keeps the card busy while the timed one is queued.
static double time_runs(Device *device, Enqueue *enqueue, void *context, size_t runs) {
    Gpu *gpu = gpu_of(device);
    gpu->on_trial = true;
    gpu->refused = false;
    CUgraphExec graph = gpu->graphs ? capture_on_trial(gpu, enqueue, context, runs) : NULL;
    if (graph)
        (void)(DRIVER(gpu, cuGraphLaunch, graph, gpu->queue) && DRIVER(gpu, cuEventRecord, gpu->started, gpu->queue) &&
               DRIVER(gpu, cuGraphLaunch, graph, gpu->queue));
    else if (DRIVER(gpu, cuEventRecord, gpu->started, gpu->queue))
        for (size_t i = 0; i < runs && !gpu->refused; i++)
            enqueue(context);
    float milliseconds = 0;
    (void)(DRIVER(gpu, cuEventRecord, gpu->ended, gpu->queue) && queue_wait(gpu, gpu->ended) &&
           DRIVER(gpu, cuEventElapsedTime, &milliseconds, gpu->started, gpu->ended));
    destroy(graph);
    gpu->on_trial = false;
    return gpu->refused ? 0 : fmax(1e-3 * milliseconds / (double)runs, 1e-9);
}

static bool record(Device *device, size_t key, Enqueue *enqueue, void *context) {
    Gpu *gpu = gpu_of(device);
    if (!gpu->graphs)
        return false;
    Error why;
    const size_t before = memory_watch(gpu);
    destroy(gpu->recordings[key]);
    gpu->recordings[key] = capture(gpu, enqueue, context, 1, &why);
    if (!gpu->recordings[key])
        give_up(gpu, &why);
    memory_note_growth(gpu, before);
    return gpu->recordings[key] != NULL;
}

static void run(Device *device, size_t key, Enqueue *enqueue, void *context) {
    Gpu *gpu = gpu_of(device);
    if (gpu->recordings[key])
        (void)DRIVER(gpu, cuGraphLaunch, gpu->recordings[key], gpu->queue);
    else
        enqueue(context);
}

// The driver keeps a graph until its launches have finished.
static void forget(Device *device) {
    Gpu *gpu = gpu_of(device);
    for (size_t key = 0; key < DEVICE_RECORDINGS; key++) {
        destroy(gpu->recordings[key]);
        gpu->recordings[key] = NULL;
    }
    gpu->slots[0].used = gpu->slots[1].used = false;
}

static void clear_arrivals(void *context) {
    Gpu *gpu = context;
    gpu->device.runtime.zero(&gpu->device, gpu->arrivals, sizeof *gpu->arrivals);
}

// Where nothing at all can be recorded, no algorithm must get the blame.
bool graphs_open(Gpu *gpu) {
    Error why;
    CUgraphExec graph = gpu->graphs ? capture(gpu, clear_arrivals, gpu, 1, &why) : NULL;
    if (gpu->graphs && !graph)
        give_up(gpu, &why);
    destroy(graph);
    return !gpu->failed;
}

void graphs_offer(DeviceRuntime *runtime) {
    runtime->attempt = attempt;
    runtime->time = time_runs;
    runtime->record = record;
    runtime->run = run;
    runtime->forget = forget;
}
