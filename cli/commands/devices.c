// ctrain devices: what this machine can compute on, or the self-test of one device.
#include "base/file.h"
#include "base/log.h"
#include "cli/print.h"
#include "cli/setup/device_choice.h"
#include "cli/setup/gpu_verification.h"
#include "cpu/cpu.h"
#include "device/self_test/self_test.h"
#include "gpu/gpu.h"

#include <jansson.h>
#include <string.h>

static const char *const ecc_words[] = {[GPU_ECC_UNKNOWN] = NULL, [GPU_ECC_OFF] = "off", [GPU_ECC_ON] = "on"};

// An array of texts on settings that cost speed or memory. Those are the owner's to change, so they are only named.
static json_t *hints_for(const GpuInfo *gpu) {
    json_t *hints = json_array();
    if (gpu->clock_mhz && gpu->clock_mhz < gpu->max_clock_mhz)
        json_array_append_new(
            hints, json_sprintf("the application clock is below the highest; unless the card boosts by itself, "
                                "`nvidia-smi -ac %u,%u` makes it faster",
                                gpu->max_memory_clock_mhz, gpu->max_clock_mhz));
    if (gpu->power_limit_watts && gpu->power_limit_watts < gpu->default_power_limit_watts)
        json_array_append_new(
            hints,
            json_sprintf(
                "the power limit is %u W, which lowers the clock under load; `nvidia-smi -pl %u` restores the default",
                gpu->power_limit_watts, gpu->default_power_limit_watts));
    if (gpu->ecc == GPU_ECC_ON && gpu->ecc_takes_memory)
        json_array_append_new(
            hints, json_sprintf(
                       "ECC takes some of this card's memory and bandwidth; `nvidia-smi -e 0` and a restart trade its "
                       "protection for them"));
    return hints;
}

typedef struct {
    char cpu[sizeof(Device){0}.name];
    size_t cpu_bytes;
    GpuSurvey gpus;
    bool usable[GPU_MAX_CARDS];
    Error problems[GPU_MAX_CARDS]; // why a GPU does not open; the first is also set if there is none
} Inventory;

// Only opening a GPU shows that it can be used.
static bool take_inventory(Inventory *inventory, const Flags *flags, Error *error) {
    Device *cpu = cpu_open(device_threads(flags), PRECISION_FP32, error);
    if (!cpu)
        return false;
    memcpy(inventory->cpu, cpu->name, sizeof inventory->cpu);
    inventory->cpu_bytes = cpu->total_bytes;
    cpu->runtime.close(cpu);
    gpu_survey(&inventory->gpus);
    for (size_t i = 0; i < max_size(inventory->gpus.card_count, 1); i++) {
        Device *gpu = gpu_open(&(GpuOptions){.index = i}, &inventory->problems[i]);
        inventory->usable[i] = gpu != NULL;
        if (gpu)
            gpu->runtime.close(gpu);
    }
    return true;
}

static void print_clock(const char *name, unsigned mhz, unsigned highest) {
    if (mhz)
        printf("  %-14s%u MHz, of at most %u\n", name, mhz, highest);
    else if (highest)
        printf("  %-14sat most %u MHz\n", name, highest);
}

static void print_gpu(const Inventory *inventory, size_t index) {
    const GpuInfo *gpu = &inventory->gpus.cards[index];
    printf("\ncuda:%zu: %s\n", index, gpu->name);
    printf("  %-14s%d.%d, %zu multiprocessors, %s\n", "capability", gpu->capability / 10, gpu->capability % 10,
           gpu->multiprocessors, gpu->has_bf16 ? "fp32, tf32 and bf16" : "fp32 only");
    printf("  %-14s%s", "memory", bytes_format(gpu->total_bytes).text);
    if (gpu->free_bytes)
        printf(", %s free", bytes_format(gpu->free_bytes).text);
    putchar('\n');
    print_clock("clock", gpu->clock_mhz, gpu->max_clock_mhz);
    print_clock("memory clock", gpu->memory_clock_mhz, gpu->max_memory_clock_mhz);
    printf("  %-14s%s\n", "ECC", ecc_words[gpu->ecc] ? ecc_words[gpu->ecc] : "not reported");
    json_t *hints = hints_for(gpu);
    for (size_t i = 0; i < json_array_size(hints); i++)
        printf("  %-14s%s\n", "hint", json_string_value(json_array_get(hints, i)));
    json_decref(hints);
    if (!inventory->usable[index])
        printf("  %-14s%s\n", "unusable", inventory->problems[index].message);
}

static void print_inventory(const Inventory *inventory) {
    const GpuSurvey *gpus = &inventory->gpus;
    printf("cpu: %s, %s of memory\n", inventory->cpu, bytes_format(inventory->cpu_bytes).text);
    for (size_t i = 0; i < gpus->card_count; i++)
        print_gpu(inventory, i);
    if (gpus->card_count == 0)
        printf("\nNo GPU can be used: %s\n", inventory->problems[0].message);
    if (gpus->toolkit[0])
        printf("\nBuilt with CUDA %s. Libraries:\n", gpus->toolkit);
    for (const GpuLibrary *library = gpus->libraries; library < gpus->libraries + gpus->library_count; library++) {
        const char *absent = library->optional ? "absent" : "MISSING";
        printf("  %-14s%-11s %s\n", library->name, library->loaded ? library->version : absent, library->detail);
    }
}

// A path need not be UTF-8, and JSON must be: such a text becomes null.
static json_t *text_json(bool present, const char *text) {
    return present ? json_string(text) : NULL;
}

static json_t *gpu_json(const Inventory *inventory, size_t index) {
    const GpuInfo *gpu = &inventory->gpus.cards[index];
    return json_pack("{ss sb so? si sb sI sI si si si si ss? so}", "name", gpu->name, "usable",
                     inventory->usable[index], "problem",
                     text_json(!inventory->usable[index], inventory->problems[index].message), "capability",
                     gpu->capability, "bf16", gpu->has_bf16, "total_bytes", (json_int_t)gpu->total_bytes, "free_bytes",
                     (json_int_t)gpu->free_bytes, "clock_mhz", (int)gpu->clock_mhz, "max_clock_mhz",
                     (int)gpu->max_clock_mhz, "memory_clock_mhz", (int)gpu->memory_clock_mhz, "max_memory_clock_mhz",
                     (int)gpu->max_memory_clock_mhz, "ecc", ecc_words[gpu->ecc], "hints", hints_for(gpu));
}

static json_t *inventory_json(const Inventory *inventory) {
    const GpuSurvey *gpus = &inventory->gpus;
    json_t *list = json_array();
    for (size_t i = 0; i < gpus->card_count; i++)
        json_array_append_new(list, gpu_json(inventory, i));
    json_t *libraries = json_array();
    for (const GpuLibrary *library = gpus->libraries; library < gpus->libraries + gpus->library_count; library++)
        json_array_append_new(libraries, json_pack("{ss so? so?}", "name", library->name, "version",
                                                   text_json(library->loaded, library->version), "detail",
                                                   json_string(library->detail)));
    return json_pack("{s{ss sI} so? so so? so}", "cpu", "name", inventory->cpu, "total_bytes",
                     (json_int_t)inventory->cpu_bytes, "toolkit", text_json(gpus->toolkit[0], gpus->toolkit), "gpus",
                     list, "problem", text_json(gpus->card_count == 0, inventory->problems[0].message), "libraries",
                     libraries);
}

static bool list_devices(const Flags *flags, Error *error) {
    static Inventory inventory; // too large for the stack
    if (!take_inventory(&inventory, flags, error))
        return false;
    if (!flags->json)
        print_inventory(&inventory);
    return !flags->json || print_json_line(inventory_json(&inventory), error);
}

static bool test_device(Device *device, const Flags *flags, Error *error) {
    log_info("Checking %s against the reference: %s", device->name, device->identity);
    const SelfTestOptions options = {.seed = 1, .out = flags->json ? stderr : stdout};
    SelfTestResult result;
    if (!self_test(device, &options, &result, error))
        return false;
    if (!device->is_host)
        gpu_remember_verdict(device, &result);
    if (!flags->json)
        printf("%s: %zu checks, %zu failed\n", device->name, result.checks, result.failures);
    else if (!print_json_line(json_pack("{ss sI sI}", "device", device->name, "checks", (json_int_t)result.checks,
                                        "failures", (json_int_t)result.failures),
                              error))
        return false;
    return result.failures == 0 ||
           fail_machine(error, "%s gave wrong results; do not train on it, and report the lines marked FAILED",
                        device->name);
}

static bool command_devices(const Flags *flags, Error *error) {
    if (!flags->self_test)
        return list_devices(flags, error);
    Device *device = device_choose(flags, NULL, error);
    if (!device)
        return false;
    const bool ok = test_device(device, flags, error);
    device->runtime.close(device);
    return ok;
}

const Command devices_command = {.name = "devices",
                                 .usage = "[--self-test] [FLAGS]",
                                 .summary = "Show the CPU, the GPUs and their libraries, or test one",
                                 .flags = "self-test device precision threads json",
                                 .run = command_devices};
