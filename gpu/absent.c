// gpu.h in a build without the CUDA Toolkit.
#include "gpu/gpu.h"

static bool fail_absent(Error *error) {
    return fail_machine(error, "this ctrain was built without the GPU side; install the CUDA Toolkit (12 or 13) and "
                               "cuDNN 9, and run make again");
}

Device *gpu_open(const GpuOptions *options, Error *error) {
    (void)options;
    fail_absent(error);
    return NULL;
}

GpuSignature gpu_signature(Device *device) {
    (void)device;
    return (GpuSignature){""};
}

size_t gpu_count(void) {
    return 0;
}

bool gpu_group_id(GpuGroupId *id, Error *error) {
    (void)id;
    return fail_absent(error);
}

bool gpu_group_join(Device *device, const GpuGroupId *id, size_t rank, size_t ranks, Error *error) {
    (void)device, (void)id, (void)rank, (void)ranks;
    return fail_absent(error);
}

// No device of this build can have joined a group.
void gpu_all_reduce(Device *device, float *values, size_t count) { // NOLINT(readability-non-const-parameter)
    (void)device, (void)values, (void)count;
}

bool gpu_has_failed(Device *device) {
    (void)device;
    return false;
}

void gpu_survey(GpuSurvey *survey) {
    *survey = (GpuSurvey){0};
}
