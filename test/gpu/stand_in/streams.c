// Streams, events, copies and graphs. Work runs in the most awkward order that CUDA allows: only when something
// waits for it.
#include "base/clock.h"
#include "test/gpu/stand_in/stand_in.h"

#include <stdio.h>
#include <stdlib.h>

typedef struct Task {
    struct Task *next;
    Call call;
    double seconds; // by the model of a dry run
    size_t bytes;
    max_align_t data[];
} Task;

// A graph, and its executable form, are a stream that never runs.
struct CUstream_st {
    Task *first, *last;
    size_t queued, done;
    CUstream capture;
    size_t charged_bytes;
};

// The point in a stream at which an event was last recorded.
struct CUevent_st {
    CUstream stream;
    size_t queued;
    unsigned flags;
    double seconds; // on the card's clock
};

// A call in a graph costs little beside its bytes, and one from the host far more.
static const double GRAPH_CALL_SECONDS = 2e-6, PLAIN_CALL_SECONDS = 1e-3, BYTES_PER_SECOND = 3e12;
static double card_seconds;

enum { LONG_GRAPH_CALLS = 12 }; // more than one convolution takes

static size_t captures;
static size_t waiting; // tasks that are not mere waits
static bool eager;

bool is_capturing(void) {
    return captures > 0;
}

bool is_idle(void) {
    return waiting == 0 && !is_capturing();
}

void stop_deferring(void) {
    eager = true;
}

static void reach(const void *data);

static void stamp(const void *data) {
    (*(const CUevent *)data)->seconds = card_seconds;
}

static bool is_mark(Call call) {
    return call.work == reach || call.work == stamp;
}

static void reach(const void *data) {
    const struct CUevent_st *point = data;
    while (point->stream && point->stream->done < point->queued) {
        Task *task = point->stream->first;
        REQUIRE(task);
        point->stream->first = task->next;
        point->stream->done++;
        waiting -= !is_mark(task->call);
        const double start = clock_seconds();
        task->call.work(task->data);
        if (!is_mark(task->call))
            card_seconds += setting("STAND_IN_DRY", 0) ? task->seconds : clock_seconds() - start;
        free(task);
    }
}

static CUresult wait_for(struct CUevent_st point) {
    REQUIRE(has_context() && !is_capturing());
    if (point.stream && point.stream->done < point.queued) {
        expose_memory(true);
        reach(&point);
        expose_memory(false);
    }
    return CUDA_SUCCESS;
}

void skip_work(const void *data) {
}

void enqueue(CUstream stream, Call call, const void *data, size_t bytes) {
    Task *task = malloc(sizeof *task + bytes);
    REQUIRE(has_context() && stream && task && (stream->capture || !is_capturing()));
    *task = (Task){NULL, call, PLAIN_CALL_SECONDS + (double)call.moved_bytes / BYTES_PER_SECOND, bytes};
    memcpy(task->data, data, bytes);
    waiting += !stream->capture && !is_mark(call);
    CUstream list = stream->capture ? stream->capture : stream;
    *(list->first ? &list->last->next : &list->first) = task;
    list->last = task;
    list->queued++;
}

static CUstream new_list(void) {
    CUstream list = calloc(1, sizeof *list);
    REQUIRE(list);
    return list;
}

static CUresult free_list(CUstream list) {
    for (Task *task = list->first, *next; task; task = next) {
        next = task->next;
        free(task);
    }
    free(list);
    return CUDA_SUCCESS;
}

CUresult cuStreamCreate(CUstream *phStream, unsigned Flags) {
    REQUIRE(has_context() && Flags == CU_STREAM_NON_BLOCKING);
    *phStream = new_list();
    return CUDA_SUCCESS;
}

CUresult cuStreamDestroy(CUstream hStream) {
    return free_list(hStream);
}

CUresult cuStreamSynchronize(CUstream hStream) {
    REQUIRE(hStream);
    return wait_for((struct CUevent_st){.stream = hStream, .queued = hStream->queued});
}

CUresult cuEventCreate(CUevent *phEvent, unsigned Flags) {
    *phEvent = calloc(1, sizeof **phEvent);
    REQUIRE(has_context() && *phEvent);
    (*phEvent)->flags = Flags;
    return CUDA_SUCCESS;
}

CUresult cuEventDestroy(CUevent hEvent) {
    free(hEvent);
    return CUDA_SUCCESS;
}

CUresult cuEventRecord(CUevent hEvent, CUstream hStream) {
    REQUIRE(!is_capturing());
    if (!(hEvent->flags & CU_EVENT_DISABLE_TIMING))
        enqueue(hStream, (Call){"stamp", 0, stamp}, &hEvent, sizeof(CUevent));
    *hEvent = (struct CUevent_st){hStream, hStream->queued, hEvent->flags, 0};
    return CUDA_SUCCESS;
}

// Every other question comes too early. Asking again at once would keep a core busy.
CUresult cuEventQuery(CUevent hEvent) {
    static double denied;
    if (denied == 0) {
        denied = clock_seconds();
        return CUDA_ERROR_NOT_READY;
    }
    REQUIRE(clock_seconds() - denied > 20e-6);
    denied = 0;
    return wait_for(*hEvent);
}

// Without the flag the driver would keep a core busy.
CUresult cuEventSynchronize(CUevent hEvent) {
    REQUIRE(hEvent->flags & CU_EVENT_BLOCKING_SYNC);
    return wait_for(*hEvent);
}

CUresult cuEventElapsedTime(float *pMilliseconds, CUevent hStart, CUevent hEnd) {
    REQUIRE(!((hStart->flags | hEnd->flags) & CU_EVENT_DISABLE_TIMING));
    REQUIRE(hStart->stream == hEnd->stream && hStart->queued < hEnd->queued && hEnd->stream->done >= hEnd->queued);
    *pMilliseconds = (float)(1e3 * (hEnd->seconds - hStart->seconds));
    return CUDA_SUCCESS;
}

CUresult cuStreamWaitEvent(CUstream hStream, CUevent hEvent, unsigned Flags) {
    REQUIRE(!is_capturing() && Flags == 0);
    enqueue(hStream, (Call){"wait", 0, reach}, hEvent, sizeof *hEvent);
    return CUDA_SUCCESS;
}

typedef struct {
    void *to;
    const void *from; // NULL to fill
    size_t bytes;
    unsigned char value;
} Copy;

static void run_copy(const void *data) {
    const Copy *copy = data;
    if (copy->from)
        memcpy(copy->to, copy->from, copy->bytes);
    else
        memset(copy->to, copy->value, copy->bytes);
}

static CUresult enqueue_copy(CUstream stream, Copy copy) {
    const bool skipped = is_dry() && is_device_memory(copy.to, copy.bytes);
    const Call call = {copy.from ? "copy" : "fill", (copy.from ? 2 : 1) * copy.bytes, skipped ? skip_work : run_copy};
    enqueue(stream, call, &copy, sizeof copy);
    return CUDA_SUCCESS;
}

CUresult cuMemsetD8Async(CUdeviceptr dstDevice, unsigned char uc, size_t N, CUstream hStream) {
    REQUIRE(is_device_memory(host_address(dstDevice), N));
    return enqueue_copy(hStream, (Copy){host_address(dstDevice), NULL, N, uc});
}

CUresult cuMemcpyDtoDAsync(CUdeviceptr dstDevice, CUdeviceptr srcDevice, size_t ByteCount, CUstream hStream) {
    REQUIRE(is_device_memory(host_address(dstDevice), ByteCount) &&
            is_device_memory(host_address(srcDevice), ByteCount));
    REQUIRE(dstDevice + ByteCount <= srcDevice || srcDevice + ByteCount <= dstDevice);
    return enqueue_copy(hStream, (Copy){host_address(dstDevice), host_address(srcDevice), ByteCount, 0});
}

CUresult cuMemcpyDtoHAsync(void *dstHost, CUdeviceptr srcDevice, size_t ByteCount, CUstream hStream) {
    REQUIRE(!is_capturing() && is_device_memory(host_address(srcDevice), ByteCount));
    return enqueue_copy(hStream, (Copy){dstHost, host_address(srcDevice), ByteCount, 0});
}

CUresult cuMemcpyHtoDAsync(CUdeviceptr dstDevice, const void *srcHost, size_t ByteCount, CUstream hStream) {
    REQUIRE(!is_capturing() && is_device_memory(host_address(dstDevice), ByteCount));
    note_upload(host_address(dstDevice), ByteCount);
    enqueue_copy(hStream, (Copy){host_address(dstDevice), srcHost, ByteCount, 0});
    const bool early = is_pinned(srcHost, ByteCount) && setting("STAND_IN_REVERSED", 0);
    return early ? cuStreamSynchronize(hStream) : CUDA_SUCCESS;
}

CUresult cuStreamBeginCapture(CUstream hStream, CUstreamCaptureMode mode) {
    REQUIRE(hStream && !hStream->capture && mode == CU_STREAM_CAPTURE_MODE_THREAD_LOCAL);
    hStream->capture = new_list();
    captures++;
    return CUDA_SUCCESS;
}

CUresult cuStreamEndCapture(CUstream hStream, CUgraph *phGraph) {
    REQUIRE(hStream->capture);
    *phGraph = (CUgraph)hStream->capture;
    hStream->capture = NULL;
    captures--;
    if (!is_faulty(__func__) && !(((CUstream)*phGraph)->queued >= LONG_GRAPH_CALLS && is_faulty("long_graph")))
        return CUDA_SUCCESS;
    cuGraphDestroy(*phGraph);
    *phGraph = NULL;
    return CUDA_ERROR_STREAM_CAPTURE_INVALIDATED;
}

static void enqueue_all(CUstream to, const struct CUstream_st *from) {
    for (const Task *task = from->first; task; task = task->next) {
        enqueue(to, task->call, task->data, task->bytes);
        (to->capture ? to->capture : to)->last->seconds += GRAPH_CALL_SECONDS - PLAIN_CALL_SECONDS;
    }
}

static void trace(const struct CUstream_st *graph) {
    static size_t longest;
    const char *path = getenv("STAND_IN_TRACE");
    if (!path || graph->queued <= longest)
        return;
    longest = graph->queued;
    FILE *file = fopen(path, "w");
    REQUIRE(file);
    for (const Task *task = graph->first; task; task = task->next)
        fprintf(file, "%s %zu\n", task->call.name, task->call.moved_bytes);
    REQUIRE(fclose(file) == 0);
}

CUresult cuGraphInstantiateWithFlags(CUgraphExec *phGraphExec, CUgraph hGraph, unsigned long long flags) {
    REQUIRE(hGraph && flags == 0);
    trace((CUstream)hGraph);
    struct CUstream_st copier = {.capture = new_list()};
    enqueue_all(&copier, (CUstream)hGraph);
    *phGraphExec = (CUgraphExec)copier.capture;
    return CUDA_SUCCESS;
}

// A graph takes its memory as late as it may.
CUresult cuGraphUpload(CUgraphExec hGraphExec, CUstream hStream) {
    CUstream graph = (CUstream)hGraphExec;
    const size_t bytes = graph->queued * setting("STAND_IN_GRAPH_KIB", 0) << 10;
    REQUIRE(hStream && !is_capturing());
    if (!take(bytes - graph->charged_bytes))
        return CUDA_ERROR_OUT_OF_MEMORY;
    graph->charged_bytes = bytes;
    return CUDA_SUCCESS;
}

CUresult cuGraphLaunch(CUgraphExec hGraphExec, CUstream hStream) {
    REQUIRE(!is_capturing());
    if (is_faulty(__func__) || cuGraphUpload(hGraphExec, hStream) != CUDA_SUCCESS)
        return CUDA_ERROR_LAUNCH_FAILED;
    counters.graph_launches++;
    enqueue_all(hStream, (CUstream)hGraphExec);
    return eager ? cuStreamSynchronize(hStream) : CUDA_SUCCESS;
}

CUresult cuGraphDestroy(CUgraph hGraph) {
    return free_list((CUstream)hGraph);
}

CUresult cuGraphExecDestroy(CUgraphExec hGraphExec) {
    counters.bytes -= ((CUstream)hGraphExec)->charged_bytes;
    return free_list((CUstream)hGraphExec);
}
