// Operations that have no vector kernel, and run as the reference.
#include "cpu/kernels/operations.h"
#include "device/reference/reference.h"

#define X(name, Arguments)                           \
    void name(Device *device, const Arguments *op) { \
        reference_##name(device, op);                \
    }
X(combine, CombineOp)
X(combine_backward, CombineBackwardOp)
X(scale, ScaleOp) X(scale_backward, ScaleBackwardOp) X(power, PowerOp) X(power_backward, PowerBackwardOp)
    X(group_norm, GroupNormOp) X(group_norm_backward, GroupNormBackwardOp) X(permute, PermuteOp) X(pad, PadOp)
        X(pad_backward, PadBackwardOp)

            size_t record_sums_scratch(Device *device, size_t batch, Shape shape) {
    return sums_scratch(device, batch, shape);
}
