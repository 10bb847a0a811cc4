#include "device/host_runtime.h"

#include "base/allowance.h"
#include "base/clock.h"
#include "base/file.h"

#include <malloc.h>
#include <math.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>

static void *allocate(Device *device, size_t bytes, Error *error) {
    (void)device;
    const bool large = bytes >= (size_t)2 * HUGE_PAGE;
    void *memory = NULL;
    if (posix_memalign(&memory, large ? HUGE_PAGE : DEVICE_ALIGNMENT, max_size(bytes, 1)) != 0) {
        error_set(error, STATUS_MACHINE, "cannot allocate %s of memory; %s", bytes_format(bytes).text,
                  cpu_mappable_bytes() == SIZE_MAX ? "use --memory-limit or a smaller batch"
                                                   : "raise `ulimit -v` or `ulimit -d`");
        return NULL;
    }
    if (large) // fewer TLB misses; only advice, so a refusal does no harm
        madvise(memory, bytes / HUGE_PAGE * HUGE_PAGE, MADV_HUGEPAGE);
    return memory;
}

// malloc may keep a freed block for small ones, which would then hold all of its huge pages.
static void release(Device *device, void *memory) {
    (void)device;
    const size_t huge_bytes = malloc_usable_size(memory) / HUGE_PAGE * HUGE_PAGE;
    if (huge_bytes >= (size_t)2 * HUGE_PAGE) {
        madvise(memory, huge_bytes, MADV_NOHUGEPAGE);
        madvise(memory, huge_bytes, MADV_DONTNEED);
    }
    free(memory);
}

static size_t no_bytes(Device *device) {
    (void)device;
    return 0;
}

static size_t available_bytes(Device *device) {
    (void)device;
    return cpu_free_bytes("");
}

static void zero(Device *device, void *memory, size_t bytes) {
    (void)device;
    if (bytes)
        memset(memory, 0, bytes);
}

static void copy(Device *device, void *to, const void *from, size_t bytes) {
    (void)device;
    if (bytes)
        memmove(to, from, bytes);
}

static void send(Device *device, size_t slot, void *to, const void *host, size_t bytes) {
    (void)slot;
    copy(device, to, host, bytes);
}

static void wait_sent(Device *device, size_t slot) {
    (void)device;
    (void)slot;
}

static Attempt attempt(Device *device, Enqueue *enqueue, void *context) {
    (void)device;
    enqueue(context);
    return ATTEMPT_RAN;
}

static double time_runs(Device *device, Enqueue *enqueue, void *context, size_t runs) {
    (void)device;
    const double start = clock_seconds();
    for (size_t i = 0; i < runs; i++)
        enqueue(context);
    return fmax((clock_seconds() - start) / (double)runs, 1e-9);
}

static bool record(Device *device, size_t key, Enqueue *enqueue, void *context) {
    (void)device, (void)key, (void)enqueue, (void)context;
    return false;
}

static void run(Device *device, size_t key, Enqueue *enqueue, void *context) {
    (void)device;
    (void)key;
    enqueue(context);
}

static void forget(Device *device) {
    (void)device;
}

static void release_algorithms(Device *device, const ConvShape *shape, ConvPass pass) {
    (void)device;
    (void)shape;
    (void)pass;
}

static bool synchronize(Device *device, Error *error) {
    (void)device;
    (void)error;
    return true;
}

static void close_device(Device *device) {
    free(device);
}

const DeviceRuntime host_runtime = {
    .allocate = allocate,
    .release = release,
    .allocate_host = allocate,
    .release_host = release,
    .overhead_bytes = no_bytes,
    .taken_bytes = no_bytes,
    .available_bytes = available_bytes,
    .zero = zero,
    .copy = copy,
    .upload = copy,
    .download = copy,
    .send = send,
    .wait_sent = wait_sent,
    .attempt = attempt,
    .time = time_runs,
    .record = record,
    .run = run,
    .forget = forget,
    .release_algorithms = release_algorithms,
    .synchronize = synchronize,
    .close = close_device,
};
