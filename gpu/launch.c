// Loads the kernels that are embedded in the executable, and launches them.
#include "gpu/launch.h"

__asm__(".pushsection .rodata\n"
        ".balign 64\n"
        "ctrain_fatbin:\n"
        ".incbin \"" FATBIN_PATH "\"\n"
        ".popsection");
extern const char ctrain_fatbin[] __attribute__((visibility("hidden")));

#define PLAIN_NAME(name, Arguments) "ctrain_" #name,
#define VARIANT_NAME(name, suffix, ...) "ctrain_" #name #suffix,
#define PACKED_NAMES(name, Arguments) KERNEL_VARIANTS(VARIANT_NAME, name, Arguments)
static const char *const kernel_names[KERNEL_COUNT] = {PACKED_KERNELS(PACKED_NAMES) PLAIN_KERNELS(PLAIN_NAME)};

bool kernels_load(Gpu *gpu) {
    const CUresult result = driver.cuModuleLoadData(&gpu->module, ctrain_fatbin);
    if (result == CUDA_ERROR_NO_BINARY_FOR_GPU)
        return gpu_fail(gpu, "loading ctrain's kernels",
                        "this build has none for the card; cards before Turing need a build with CUDA 12 and "
                        "cuDNN 9.10 or older");
    gpu_check(gpu, result, "cuModuleLoadData");
    for (size_t id = 0; id < KERNEL_COUNT; id++) {
        Kernel *kernel = &gpu->kernels[id];
        int blocks = 0;
        if (!DRIVER(gpu, cuModuleGetFunction, &kernel->function, gpu->module, kernel_names[id]) ||
            !DRIVER(gpu, cuOccupancyMaxActiveBlocksPerMultiprocessor, &blocks, kernel->function, BLOCK_THREADS, 0))
            return false;
        kernel->resident_blocks = max_size((size_t)blocks, 1) * gpu->card.multiprocessors;
    }
    gpu->square_partials = memory_reserve(gpu, gpu->kernels[KERNEL_squares].resident_blocks * sizeof(double));
    const size_t counter_bytes = 2 * summing_blocks(gpu) * sizeof *gpu->arrivals; // for every level of the sums
    gpu->arrivals = memory_reserve(gpu, counter_bytes);
    gpu->device.runtime.zero(&gpu->device, gpu->arrivals, counter_bytes);
    return !gpu->failed;
}

void kernels_unload(Gpu *gpu) {
    memory_return(gpu->arrivals);
    memory_return(gpu->square_partials);
    if (gpu->module)
        driver.cuModuleUnload(gpu->module);
}

void kernel_launch(Gpu *gpu, KernelId id, size_t blocks, const void *arguments) {
    if (gpu->failed || blocks == 0)
        return;
    void *parameters[] = {(void *)arguments};
    const CUresult result = driver.cuLaunchKernel(gpu->kernels[id].function, (unsigned)blocks, 1, 1, BLOCK_THREADS, 1,
                                                  1, 0, gpu->queue, parameters, NULL);
    gpu_check(gpu, result, kernel_names[id]);
}
