#include "cli/setup/device_choice.h"

#include "base/log.h"
#include "cli/setup/gpu_verification.h"
#include "cpu/cpu.h"
#include "gpu/gpu.h"
#include "trainer/ranks.h"

#include <ctype.h>
#include <stdlib.h>
#include <string.h>

static const double default_gpu_fraction = 0.75; // leaves room for a program that plays or serves on the same card

typedef struct {
    enum { WANT_ANY, WANT_CPU, WANT_GPU } kind;
    size_t card;
} Wish;

static bool parse_wish(const char *text, Wish *wish, Error *error) {
    static const char numbered[] = "cuda:";
    *wish = (Wish){.kind = WANT_GPU, .card = ranks()->local_index};
    if (strcasecmp(text, "auto") == 0) {
        wish->kind = WANT_ANY;
    } else if (strcasecmp(text, "cpu") == 0) {
        wish->kind = WANT_CPU;
    } else if (strcasecmp(text, "cuda") != 0) {
        char *end = NULL;
        if (strncasecmp(text, numbered, strlen(numbered)) == 0 && isdigit((unsigned char)text[strlen(numbered)]))
            wish->card = strtoul(text + strlen(numbered), &end, 10);
        if (!end || *end)
            return fail_input(error, "--device: '%s' is not a device; use auto, cpu, cuda or cuda:N", text);
        wish->card += ranks()->local_index;
        return true;
    }
    // A queue may show each rank only its own card.
    if (wish->kind != WANT_CPU && wish->card > 0 && gpu_count() == 1)
        wish->card = 0;
    return true;
}

static Device *open_gpu(const Flags *flags, size_t card, const char *choices, Error *error) {
    static const Precision precisions[] = {
        [FLAG_FP32] = PRECISION_FP32, [FLAG_TF32] = PRECISION_TF32, [FLAG_BF16] = PRECISION_BF16};
    const GpuOptions options = {.index = card,
                                .precision_given = flags->precision != FLAG_PRECISION_AUTO,
                                .precision = precisions[flags->precision],
                                .former = choices};
    Device *device = gpu_open(&options, error);
    if (device && flags->command->verifies_gpu && !gpu_verify(device, error)) {
        device->runtime.close(device);
        return NULL;
    }
    return device;
}

// `obstacle` is why a GPU that was tried first is unusable, or NULL.
static Device *open_cpu(const Flags *flags, const Error *obstacle, Error *error) {
    if (flags->precision == FLAG_TF32 || flags->precision == FLAG_BF16) {
        error_set(error, STATUS_INPUT,
                  "--precision %s needs a GPU, and this run would be on the CPU, which computes in fp32; leave the "
                  "flag out%s%s",
                  flags->precision == FLAG_TF32 ? "tf32" : "bf16",
                  obstacle ? ", or see to the GPU: " : ", or use a GPU that `ctrain devices` lists",
                  obstacle ? obstacle->message : "");
        return NULL;
    }
    if (obstacle)
        log_warning("using the CPU, since the GPU is unusable: %s", obstacle->message);
    return cpu_open(device_threads(flags), error);
}

static Device *open_device(const Flags *flags, const char *choices, Error *error) {
    Wish wish;
    if (!parse_wish(flags->device, &wish, error))
        return NULL;
    if (wish.kind == WANT_GPU)
        return open_gpu(flags, wish.card, choices, error);
    if (wish.kind == WANT_ANY && (gpu_is_present() || gpu_count() > 0)) {
        Error obstacle;
        Device *device = open_gpu(flags, wish.card, choices, &obstacle);
        return device ? device : open_cpu(flags, &obstacle, error);
    }
    return open_cpu(flags, NULL, error);
}

static bool join_ranks(Device *device, Error *error) {
    const bool some_on_gpus = ranks_any(!device->is_host);
    if (device->is_host)
        return !some_on_gpus || fail_machine(error, "this rank has no usable GPU while others have; start one rank for "
                                                    "each card, or give --device cpu");
    GpuGroupId id = {0};
    if (ranks_is_first() && !gpu_group_id(&id, error))
        return false;
    ranks_broadcast(&id, sizeof id);
    return gpu_group_join(device, &id, ranks()->index, ranks()->count, error);
}

Device *device_choose(const Flags *flags, const char *choices, Error *error) {
    Device *device = open_device(flags, choices, error);
    if (device && ranks()->joined && !join_ranks(device, error)) {
        device->runtime.close(device);
        return NULL;
    }
    return device;
}

size_t device_threads(const Flags *flags) {
    return flags->threads ? flags->threads : max_size(cpu_usable_cores() / ranks()->core_sharers, 1);
}

size_t device_cap(const Device *device, const Flags *flags) {
    const size_t limit = flags->memory_limit ? flags->memory_limit : SIZE_MAX;
    if (device->is_host || (flags->memory_limit && flags->gpu_memory_fraction == 0))
        return limit;
    const double fraction = flags->gpu_memory_fraction > 0 ? flags->gpu_memory_fraction : default_gpu_fraction;
    return min_size(limit, (size_t)(fraction * (double)device->total_bytes));
}

static size_t less_but_positive(size_t bytes, size_t taken) {
    return bytes > taken ? bytes - taken : 1;
}

static size_t free_share(Device *device) {
    const size_t bytes = device->runtime.available_bytes(device);
    if (!device->is_host)
        return bytes;
    ranks_any(false); // no rank allocates its plan before all have looked
    return bytes / ranks()->local_count;
}

static const char *shortage_remedy(bool by_ulimit, size_t cap) {
    if (by_ulimit)
        return "raise `ulimit -v` or `ulimit -d`";
    return cap == SIZE_MAX ? "free some memory, give --memory-limit to take more than 3/4 of what is free"
                           : "free some memory";
}

MemoryBudget device_budget(Device *device, const Flags *flags, size_t host_bytes) {
    const size_t batch_bytes = device->is_host ? host_bytes : 0;
    const size_t outside = device->runtime.overhead_bytes(device) + batch_bytes;
    const size_t cap = device_cap(device, flags);
    const size_t allowed = less_but_positive(cap, outside);

    // A plan that took the last free byte would leave a host thrashing, and a card's libraries without room. Unless a
    // cap says how much is meant, a quarter of a host's stays for the loader, the files' cache and other programs.
    const size_t mappable = device->is_host ? cpu_mappable_bytes() : SIZE_MAX;
    const size_t available = min_size(free_share(device), mappable);
    const size_t usable = available - available / (cap == SIZE_MAX ? 4 : 16);
    const size_t spare = less_but_positive(usable, batch_bytes);
    return (MemoryBudget){.plan_bytes = min_size(allowed, spare),
                          .outside_bytes = outside,
                          .cap_bytes = min_size(cap, usable + outside - batch_bytes),
                          .remedy = spare < allowed ? shortage_remedy(mappable == available, cap) : NULL};
}
