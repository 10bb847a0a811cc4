// Describes the GPUs and libraries without opening a context.
#include "gpu/context.h"

#include <stdio.h>

_Static_assert((int)LIBRARY_COUNT <= (int)GPU_MAX_LIBRARIES, "a survey holds every library");

size_t gpu_count(void) {
    int count = 0;
    if (!library_get(LIBRARY_DRIVER)->loaded || driver.cuDeviceGetCount(&count) != CUDA_SUCCESS)
        return 0;
    return (size_t)count;
}

static unsigned attribute(CUdevice handle, CUdevice_attribute which) {
    int value = 0;
    return driver.cuDeviceGetAttribute(&value, which, handle) == CUDA_SUCCESS ? (unsigned)value : 0;
}

// NVML numbers the GPUs in its own way, so the bus address is the link.
void *card_monitor(CUdevice handle) {
    char bus[32];
    void *monitor = NULL;
    if (!library_get(LIBRARY_NVML)->loaded || driver.cuDeviceGetPCIBusId(bus, sizeof bus, handle) != CUDA_SUCCESS ||
        nvml.nvmlDeviceGetHandleByPciBusId_v2(bus, &monitor))
        return NULL;
    return monitor;
}

// A query that a GPU does not support leaves its figure as it was.
static void describe_settings(void *monitor, GpuInfo *card) {
    NvmlMemory memory = {0};
    nvml.nvmlDeviceGetMemoryInfo(monitor, &memory);
    card->free_bytes = memory.free;
    nvml.nvmlDeviceGetApplicationsClock(monitor, NVML_SM_CLOCK, &card->clock_mhz);
    nvml.nvmlDeviceGetApplicationsClock(monitor, NVML_MEMORY_CLOCK, &card->memory_clock_mhz);
    nvml.nvmlDeviceGetMaxClockInfo(monitor, NVML_SM_CLOCK, &card->max_clock_mhz);
    nvml.nvmlDeviceGetMaxClockInfo(monitor, NVML_MEMORY_CLOCK, &card->max_memory_clock_mhz);
    unsigned limit = 0;
    unsigned default_limit = 0;
    nvml.nvmlDeviceGetEnforcedPowerLimit(monitor, &limit);
    nvml.nvmlDeviceGetPowerManagementDefaultLimit(monitor, &default_limit);
    card->power_limit_watts = limit / 1000;
    card->default_power_limit_watts = default_limit / 1000;
    int current = 0;
    int pending = 0;
    if (nvml.nvmlDeviceGetEccMode(monitor, &current, &pending) == 0)
        card->ecc = current ? GPU_ECC_ON : GPU_ECC_OFF;
}

bool card_describe(size_t index, CUdevice *handle, GpuInfo *card, Error *error) {
    *card = (GpuInfo){0};
    CUresult result = driver.cuDeviceGet(handle, (int)index);
    if (result == CUDA_SUCCESS)
        result = driver.cuDeviceGetName(card->name, sizeof card->name, *handle);
    if (result == CUDA_SUCCESS)
        result = driver.cuDeviceTotalMem(&card->total_bytes, *handle);
    if (result != CUDA_SUCCESS)
        return fail_machine(error, "cuda:%zu: %s; check nvidia-smi", index, driver_message(result));
    card->capability = (int)(10 * attribute(*handle, CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MAJOR) +
                             attribute(*handle, CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MINOR));
    card->has_bf16 = card->capability >= 80;
    card->multiprocessors = max_size(attribute(*handle, CU_DEVICE_ATTRIBUTE_MULTIPROCESSOR_COUNT), 1);
    card->max_clock_mhz = attribute(*handle, CU_DEVICE_ATTRIBUTE_CLOCK_RATE) / 1000;
    card->max_memory_clock_mhz = attribute(*handle, CU_DEVICE_ATTRIBUTE_MEMORY_CLOCK_RATE) / 1000;
    card->ecc = attribute(*handle, CU_DEVICE_ATTRIBUTE_ECC_ENABLED) ? GPU_ECC_ON : GPU_ECC_UNKNOWN;
    // Stacked memory, known by its wide bus, has separate cells for ECC.
    card->ecc_takes_memory = attribute(*handle, CU_DEVICE_ATTRIBUTE_GLOBAL_MEMORY_BUS_WIDTH) < 1024;
    void *monitor = card_monitor(*handle);
    if (monitor)
        describe_settings(monitor, card);
    return true;
}

void gpu_survey(GpuSurvey *survey) {
    *survey = (GpuSurvey){.library_count = LIBRARY_COUNT};
    snprintf(survey->toolkit, sizeof survey->toolkit, "%d.%d", CUDA_VERSION / 1000, CUDA_VERSION % 1000 / 10);
    for (LibraryId id = 0; id < LIBRARY_COUNT; id++)
        survey->libraries[id] = *library_get(id);
    survey->card_count = min_size(gpu_count(), GPU_MAX_CARDS);
    for (size_t i = 0; i < survey->card_count; i++) {
        CUdevice handle = 0;
        Error error;
        if (!card_describe(i, &handle, &survey->cards[i], &error))
            snprintf(survey->cards[i].name, sizeof survey->cards[i].name, "a card that does not answer");
    }
}
