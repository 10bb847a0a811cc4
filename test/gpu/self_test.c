// The self-test on small shapes only unless asked, which is what the stand-ins can compute in seconds.
// Usage: self_test fp32|tf32|bf16 SEED CASES [OPERATION [large]]
#include "device/self_test/self_test.h"
#include "gpu/gpu.h"

#include <stdlib.h>
#include <string.h>

int main(int argc, char **argv) {
    if (argc < 4)
        return STATUS_INPUT;
    const Precision precision = strcmp(argv[1], "bf16") == 0   ? PRECISION_BF16
                                : strcmp(argv[1], "tf32") == 0 ? PRECISION_TF32
                                                               : PRECISION_FP32;
    const SelfTestOptions options = {.filter = argv[4],
                                     .seed = strtoull(argv[2], NULL, 10),
                                     .cases = strtoul(argv[3], NULL, 10),
                                     .small = argc < 6,
                                     .out = stdout};
    Error error;
    SelfTestResult result = {0};
    Device *device = gpu_open(&(GpuOptions){.precision_given = true, .precision = precision}, &error);
    const bool ran = device && self_test(device, &options, &result, &error);
    if (device)
        device->runtime.close(device);
    if (ran)
        printf("%zu checks, %zu failed\n", result.checks, result.failures);
    else
        fprintf(stderr, "%s\n", error.message);
    return ran && result.failures == 0 ? STATUS_OK : STATUS_MACHINE;
}
