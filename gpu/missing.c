// Operations that have no CUDA kernel, and fail the device.
#include "gpu/context.h"

#define X(name, Arguments)                                        \
    void gpu_##name(Device *device, const Arguments *op) {        \
        (void)op;                                                 \
        gpu_fail(gpu_of(device), #name, "it has no CUDA kernel"); \
    }
X(combine, CombineOp)
X(combine_backward, CombineBackwardOp)
X(scale, ScaleOp) X(scale_backward, ScaleBackwardOp) X(power, PowerOp) X(power_backward, PowerBackwardOp)
    X(group_norm, GroupNormOp) X(group_norm_backward, GroupNormBackwardOp) X(permute, PermuteOp) X(pad, PadOp)
        X(pad_backward, PadBackwardOp)

            size_t gpu_record_sums_scratch(Device *device, size_t batch, Shape shape) {
    return gpu_sums_scratch(device, batch, shape);
}
