#include "cli/setup/device_choice.h"

#include "base/log.h"
#include "cli/setup/gpu_verification.h"
#include "cpu/cpu.h"
#include "gpu/gpu.h"
#include "trainer/ranks.h"

#include <ctype.h>
#include <stdlib.h>
#include <string.h>

// For auto, cuda and cuda:N. The ranks of a machine take consecutive GPUs.
static bool parse_gpu_index(const char *text, size_t *index, Error *error) {
    static const char numbered[] = "cuda:";
    *index = ranks()->local_index;
    if (strcasecmp(text, "auto") == 0 || strcasecmp(text, "cuda") == 0) {
        if (*index > 0 && gpu_count() == 1)
            *index = 0; // a job scheduler may show each rank only its own GPU
        return true;
    }
    char *end = NULL;
    if (strncasecmp(text, numbered, strlen(numbered)) == 0 && isdigit((unsigned char)text[strlen(numbered)]))
        *index += strtoul(text + strlen(numbered), &end, 10);
    return (end && !*end) || fail_input(error, "--device: '%s' is not a device; use auto, cpu, cuda or cuda:N", text);
}

static Device *open_gpu(const Flags *flags, size_t index, const char *choices, Error *error) {
    static const Precision precisions[] = {
        [FLAG_FP32] = PRECISION_FP32, [FLAG_TF32] = PRECISION_TF32, [FLAG_BF16] = PRECISION_BF16};
    const GpuOptions options = {.index = index,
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
static Device *open_cpu(const Flags *flags, const char *choices, const Error *obstacle, Error *error) {
    if (flags->precision == FLAG_TF32 || (flags->precision == FLAG_BF16 && !cpu_has_bf16())) {
        error_set(error, STATUS_INPUT,
                  "--precision %s, and this run would be on the CPU, which computes in fp32; leave the flag out%s%s",
                  flags->precision == FLAG_TF32 ? "tf32 needs a GPU"
                                                : "bf16 needs a GPU or a processor with AVX512-BF16",
                  obstacle ? ", or see to the GPU: " : ", or use a GPU that `ctrain devices` lists",
                  obstacle ? obstacle->message : "");
        return NULL;
    }
    if (obstacle)
        log_warning("using the CPU, since the GPU is unusable: %s", obstacle->message);
    const bool resumes_bf16 = flags->precision == FLAG_PRECISION_AUTO && cpu_was_bf16(choices) && cpu_has_bf16();
    return cpu_open(device_threads(flags),
                    flags->precision == FLAG_BF16 || resumes_bf16 ? PRECISION_BF16 : PRECISION_FP32, error);
}

static Device *open_device(const Flags *flags, const char *choices, Error *error) {
    const bool automatic = strcasecmp(flags->device, "auto") == 0;
    if (strcasecmp(flags->device, "cpu") == 0 || (automatic && !gpu_is_present() && gpu_count() == 0))
        return open_cpu(flags, choices, NULL, error);
    size_t index = 0;
    if (!parse_gpu_index(flags->device, &index, error))
        return NULL;
    Error obstacle;
    Device *device = open_gpu(flags, index, choices, automatic ? &obstacle : error);
    return device || !automatic ? device : open_cpu(flags, choices, &obstacle, error);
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
