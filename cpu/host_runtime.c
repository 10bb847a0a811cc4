// Memory and ordering for devices that compute in host memory, where every call finishes before it returns.
#include "base/file.h"
#include "cpu/cpu.h"

#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <unistd.h>

enum { HUGE_PAGE = 2 << 20 };

static void *allocate(Device *device, size_t bytes, Error *error) {
    (void)device;
    const bool large = bytes >= (size_t)2 * HUGE_PAGE;
    void *memory = NULL;
    if (posix_memalign(&memory, large ? HUGE_PAGE : DEVICE_ALIGNMENT, max_size(bytes, 1)) != 0) {
        error_set(error, STATUS_MACHINE, "cannot allocate %s of memory; use --memory-limit or a smaller batch",
                  bytes_format(bytes).text);
        return NULL;
    }
    if (large) // fewer TLB misses; only advice, so a refusal does no harm
        madvise(memory, bytes / HUGE_PAGE * HUGE_PAGE, MADV_HUGEPAGE);
    return memory;
}

static void release(Device *device, void *memory) {
    (void)device;
    free(memory);
}

static size_t overhead_bytes(Device *device) {
    (void)device;
    return 0;
}

// The number that follows `label` in a file of the kernel's, or `absent`.
static size_t kernel_figure(const char *path, const char *label, size_t absent) {
    FileContent content;
    Error ignored;
    if (!file_read(path, 1 << 20, &content, &ignored))
        return absent;
    const char *found = strstr(content.data, label);
    char *end = NULL;
    const size_t figure = found ? strtoull(found + strlen(label), &end, 10) : 0;
    const bool present = found && end != found + strlen(label);
    free(content.data);
    return present ? figure : absent;
}

// The tightest memory limit on this process's cgroup or those above it, as containers and job queues set.
static size_t cgroup_limit(void) {
    FileContent groups;
    Error ignored;
    size_t limit = SIZE_MAX;
    if (!file_read("/proc/self/cgroup", 1 << 20, &groups, &ignored))
        return limit;
    char *version1 = strstr(groups.data, ":memory:");
    char *group = strchr(version1 ? version1 : groups.data, '/');
    if (group)
        group[strcspn(group, "\n")] = '\0';
    for (char *end = group ? group + strlen(group) : NULL; end; end = strrchr(group, '/')) {
        *end = '\0';
        char path[4096];
        snprintf(path, sizeof path,
                 version1 ? "/sys/fs/cgroup/memory%s/memory.limit_in_bytes" : "/sys/fs/cgroup%s/memory.max", group);
        limit = min_size(limit, kernel_figure(path, "", SIZE_MAX));
    }
    free(groups.data);
    return limit;
}

static size_t available_bytes(Device *device) {
    (void)device;
    const size_t installed = (size_t)sysconf(_SC_PHYS_PAGES) * (size_t)sysconf(_SC_PAGESIZE);
    const size_t in_machine = 1024 * kernel_figure("/proc/meminfo", "MemAvailable:", installed / 1024);
    const size_t limit = cgroup_limit();
    const size_t taken = 1024 * kernel_figure("/proc/self/status", "RssAnon:", 0);
    return min_size(in_machine, limit - min_size(taken, limit));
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

static void run(Device *device, size_t key, void (*enqueue)(void *context), void *context) {
    (void)device;
    (void)key;
    enqueue(context);
}

static void forget(Device *device) {
    (void)device;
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
    .overhead_bytes = overhead_bytes,
    .available_bytes = available_bytes,
    .zero = zero,
    .copy = copy,
    .upload = copy,
    .download = copy,
    .send = send,
    .wait_sent = wait_sent,
    .run = run,
    .forget = forget,
    .synchronize = synchronize,
    .close = close_device,
};
