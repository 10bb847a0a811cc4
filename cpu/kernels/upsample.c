// Resizing, and its gradient.
#include "cpu/kernels/operations.h"
#include "device/reference/reference.h"

void upsample(Device *device, const UpsampleOp *op) {
    reference_upsample(device, op);
}

void upsample_backward(Device *device, const UpsampleBackwardOp *op) {
    reference_upsample_backward(device, op);
}
