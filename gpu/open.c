// Opens and closes a GPU.
#include "gpu/convolution.h"
#include "gpu/launch.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>

static const char *const precision_words[] = {"fp32", "tf32", "bf16"};

static void close_gpu(Device *device) {
    Gpu *gpu = gpu_of(device);
    if (gpu->context) {
        queue_drain(gpu);
        device->runtime.forget(device); // before the group, which waits for the graphs that hold its sums
        group_leave(gpu);
        while (gpu->allocation_count)
            device->runtime.release(device, gpu->allocations[0].address);
        convolutions_close(gpu);
        kernels_unload(gpu);
        queue_close(gpu);
        driver.cuDevicePrimaryCtxRelease(gpu->handle);
    }
    free(gpu->allocations);
    free(gpu);
}

static bool find_card(Gpu *gpu, Error *error) {
    if (!library_require(LIBRARY_DRIVER, error))
        return false;
    if (gpu->index >= gpu_count())
        return fail_machine(error, "cuda:%zu: the driver offers %zu card%s, counted from 0; see `ctrain devices`",
                            gpu->index, gpu_count(), gpu_count() == 1 ? "" : "s");
    return card_describe(gpu->index, &gpu->handle, &gpu->card, error);
}

// A run that was given fp32 may need it, and so keeps it when it resumes without the flag.
static Precision former_precision(const char *identity) {
    for (Precision precision = PRECISION_FP32; identity && precision < PRECISION_BF16; precision++) {
        char words[32];
        snprintf(words, sizeof words, " SMs, %s, ", precision_words[precision]); // as fill_device writes it
        if (strstr(identity, words))
            return precision;
    }
    return PRECISION_BF16;
}

static bool choose_precision(Gpu *gpu, const GpuOptions *options, Error *error) {
    const Precision best = gpu->card.has_bf16 ? former_precision(options->former) : PRECISION_FP32;
    const Precision precision = options->precision_given ? options->precision : best;
    if (precision != PRECISION_FP32 && !gpu->card.has_bf16)
        return fail_input(error, "cuda:%zu: the %s has no %s, which came with Ampere; use --precision fp32", gpu->index,
                          gpu->card.name, precision_words[precision]);
    gpu->device.precision = precision;
    gpu->device.element_bytes = precision == PRECISION_BF16 ? sizeof(uint16_t) : sizeof(float);
    return true;
}

// Newer versions still load on older GPUs, and then fail in ways that name no cause.
static bool cudnn_serves_card(const Gpu *gpu, Error *error) {
    return gpu->card.capability >= 75 || cudnn.cudnnGetVersion() < 91100 ||
           fail_machine(error, "cuda:%zu: cuDNN %s does not serve the %s; cards before Turing need cuDNN 9.10 or older",
                        gpu->index, library_get(LIBRARY_CUDNN)->version, gpu->card.name);
}

static void fill_device(Gpu *gpu) {
    Device *device = &gpu->device;
    snprintf(device->name, sizeof device->name, "cuda:%zu (%s, %s)", gpu->index, gpu->card.name,
             precision_words[device->precision]);
    snprintf(device->identity, sizeof device->identity, "%s, %zu SMs, %s, cuDNN %s, cuBLAS %s, kernels %d for CUDA %d",
             gpu->card.name, gpu->card.multiprocessors, precision_words[device->precision],
             library_get(LIBRARY_CUDNN)->version, library_get(LIBRARY_CUBLAS)->version, KERNELS_VERSION, CUDA_VERSION);
    device->total_bytes = gpu->card.total_bytes;
#define SCRATCH_ENTRY(name) .name = gpu_##name,
#define OPERATION_ENTRY(name, Arguments) .name = gpu_##name,
    device->operations = (DeviceOperations){gpu_conv_algorithms, conv_fuses_nothing,
                                            DEVICE_SCRATCHES(SCRATCH_ENTRY) DEVICE_OPERATIONS(OPERATION_ENTRY)};
    memory_offer(&device->runtime);
    queue_offer(&device->runtime);
    graphs_offer(&device->runtime);
    device->runtime.release_algorithms = convolutions_release;
    device->runtime.close = close_gpu;
}

// cuDNN, cuBLAS and NCCL work in the primary context, once it is the thread's current one.
static bool start(Gpu *gpu, Error *error) {
    gpu->monitor = card_monitor(gpu->handle);
    const size_t before = memory_in_use(gpu);
    if (!DRIVER(gpu, cuDevicePrimaryCtxRetain, &gpu->context, gpu->handle) ||
        !DRIVER(gpu, cuCtxSetCurrent, gpu->context) || !queue_open(gpu) || !kernels_load(gpu) ||
        !convolutions_open(gpu))
        return fail_machine(error, "%s; see `ctrain devices` and nvidia-smi", gpu->failure.message);
    memory_note_startup(gpu, before);
    return true;
}

GpuSignature gpu_signature(Device *device) {
    CUuuid uuid = {0};
    driver.cuDeviceGetUuid(&uuid, gpu_of(device)->handle);
    char serial[2 * sizeof uuid.bytes + 1];
    for (size_t i = 0; i < sizeof uuid.bytes; i++)
        snprintf(serial + 2 * i, 3, "%02x", (unsigned char)uuid.bytes[i]);
    GpuSignature signature;
    snprintf(signature.text, sizeof signature.text, "%s, card %s, driver %s for %s", device->identity, serial,
             library_get(LIBRARY_NVML)->version, library_get(LIBRARY_DRIVER)->version);
    return signature;
}

Device *gpu_open(const GpuOptions *options, Error *error) {
    Gpu *gpu = allocated_or_fail(calloc(1, sizeof *gpu), error);
    if (!gpu)
        return NULL;
    const char *graphs = getenv("CTRAIN_GPU_GRAPHS");
    gpu->graphs = !graphs || strcmp(graphs, "0") != 0;
    gpu->index = options->index;
    if (find_card(gpu, error) && choose_precision(gpu, options, error) && library_require(LIBRARY_CUBLAS, error) &&
        library_require(LIBRARY_CUDNN, error) && cudnn_serves_card(gpu, error)) {
        fill_device(gpu);
        if (start(gpu, error))
            return &gpu->device;
    }
    close_gpu(&gpu->device);
    return NULL;
}
