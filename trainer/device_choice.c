#include "trainer/device_choice.h"

#include "base/log.h"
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

static Device *open_gpu(const Flags *flags, size_t card, Error *error) {
    static const Precision precisions[] = {
        [FLAG_FP32] = PRECISION_FP32, [FLAG_TF32] = PRECISION_TF32, [FLAG_BF16] = PRECISION_BF16};
    const GpuOptions options = {.index = card,
                                .precision_given = flags->precision != FLAG_PRECISION_AUTO,
                                .precision = precisions[flags->precision]};
    return gpu_open(&options, error);
}

static Device *open_cpu(const Flags *flags, Error *error) {
    if (flags->precision == FLAG_TF32 || flags->precision == FLAG_BF16)
        log_warning("--precision %s is for GPUs; the CPU computes in fp32",
                    flags->precision == FLAG_TF32 ? "tf32" : "bf16");
    return cpu_open(device_threads(flags), error);
}

static Device *open_device(const Flags *flags, Error *error) {
    Wish wish;
    if (!parse_wish(flags->device, &wish, error))
        return NULL;
    if (wish.kind == WANT_GPU)
        return open_gpu(flags, wish.card, error);
    if (wish.kind == WANT_ANY && (gpu_is_present() || gpu_count() > 0)) {
        Device *device = open_gpu(flags, wish.card, error);
        if (device)
            return device;
        log_warning("using the CPU, since the GPU is unusable: %s", error->message);
    }
    return open_cpu(flags, error);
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

Device *device_choose(const Flags *flags, Error *error) {
    Device *device = open_device(flags, error);
    if (device && ranks()->joined && !join_ranks(device, error)) {
        device->runtime.close(device);
        return NULL;
    }
    return device;
}

size_t device_threads(const Flags *flags) {
    return flags->threads ? flags->threads : max_size(cpu_usable_cores() / ranks()->core_sharers, 1);
}

// SIZE_MAX if the flags set none.
static size_t memory_cap(const Device *device, const Flags *flags) {
    const size_t limit = flags->memory_limit ? flags->memory_limit : SIZE_MAX;
    if (device->is_host || (flags->memory_limit && flags->gpu_memory_fraction == 0))
        return limit;
    const double fraction = flags->gpu_memory_fraction > 0 ? flags->gpu_memory_fraction : default_gpu_fraction;
    return min_size(limit, (size_t)(fraction * (double)device->total_bytes));
}

static size_t less_but_positive(size_t bytes, size_t taken) {
    return bytes > taken ? bytes - taken : 1;
}

MemoryBudget device_budget(Device *device, const Flags *flags, size_t host_bytes) {
    const size_t batch_bytes = device->is_host ? host_bytes : 0;
    const size_t outside = device->runtime.overhead_bytes(device) + batch_bytes;
    const size_t cap = memory_cap(device, flags);
    const size_t allowed = less_but_positive(cap, outside);

    // A plan that took the last free byte would leave a host thrashing, and a card's libraries without room.
    const size_t available = device->runtime.available_bytes(device) / (device->is_host ? ranks()->local_count : 1);
    const size_t usable = available - available / 16;
    const size_t spare = less_but_positive(usable, batch_bytes);
    return (MemoryBudget){.plan_bytes = min_size(allowed, spare),
                          .outside_bytes = outside,
                          .cap_bytes = min_size(cap, usable + outside - batch_bytes),
                          .by_free_memory = spare < allowed};
}
