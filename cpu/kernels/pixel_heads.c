// The losses and metrics of masks.
#include "cpu/kernels/operations.h"
#include "device/reference/reference.h"

size_t pixel_head_scratch(Device *device, size_t batch, Shape shape) {
    return head_scratch(device, batch, (Shape){shape.c, 1, 1});
}

void pixel_loss(Device *device, const PixelLossOp *op) {
    reference_pixel_loss(device, op);
}

void pixel_accuracy(Device *device, const PixelAccuracyOp *op) {
    reference_pixel_accuracy(device, op);
}

void dice_loss(Device *device, const DiceLossOp *op) {
    reference_dice_loss(device, op);
}
