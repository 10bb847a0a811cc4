// Launches the losses and metrics of masks.
#include "gpu/launch.h"

// In bytes. The weight comes first.
typedef struct {
    size_t blocks, dice_sums, dice_slopes, end;
} Offsets;

static Offsets offsets_of(const Gpu *gpu, size_t batch, Shape shape) {
    Offsets offsets = {.blocks = sizeof(PixelSums)};
    offsets.dice_sums = offsets.blocks + summing_blocks(gpu) * sizeof(PixelSums);
    offsets.dice_slopes = offsets.dice_sums + batch * record_chunks(shape) * shape.c * sizeof(DiceSums);
    offsets.end = offsets.dice_slopes + batch * shape.c * sizeof(DiceSlope);
    return offsets;
}

size_t gpu_pixel_head_scratch(Device *device, size_t batch, Shape shape) {
    return offsets_of(gpu_of(device), batch, shape).end;
}

static PixelWork work_of(const Gpu *gpu, const PixelHead *head) {
    const Offsets offsets = offsets_of(gpu, head->batch, head->shape);
    char *scratch = head->scratch;
    return (PixelWork){.team = (uint32_t)team_for_packs(divide_up(head->shape.c, 2), WARP_THREADS),
                       .bf16 = gpu_is_bf16(gpu),
                       .arrivals = gpu->arrivals,
                       .weight = head->scratch,
                       .blocks = (PixelSums *)(scratch + offsets.blocks),
                       .dice_sums = (DiceSums *)(scratch + offsets.dice_sums),
                       .dice_slopes = (DiceSlope *)(scratch + offsets.dice_slopes)};
}

static size_t pixel_blocks(const Gpu *gpu, KernelId id, const PixelHead *head, size_t team) {
    return min_size(kernel_blocks(gpu, id, head->batch * shape_pixels(head->shape) * team), summing_blocks(gpu));
}

void gpu_pixel_loss(Device *device, const PixelLossOp *op) {
    Gpu *gpu = gpu_of(device);
    const PixelLossArguments arguments = {work_of(gpu, &op->head), *op};
    if (op->own_mean)
        launch_pixel_weight(gpu, pixel_blocks(gpu, KERNEL_pixel_weight, &op->head, 1), &arguments);
    launch_pixel_loss(gpu, pixel_blocks(gpu, KERNEL_pixel_loss, &op->head, arguments.work.team), &arguments);
}

void gpu_pixel_accuracy(Device *device, const PixelAccuracyOp *op) {
    Gpu *gpu = gpu_of(device);
    const PixelAccuracyArguments arguments = {work_of(gpu, &op->head), *op};
    launch_pixel_accuracy(gpu, pixel_blocks(gpu, KERNEL_pixel_accuracy, &op->head, arguments.work.team), &arguments);
}

void gpu_dice_loss(Device *device, const DiceLossOp *op) {
    Gpu *gpu = gpu_of(device);
    const DiceArguments arguments = {work_of(gpu, &op->head), *op};
    const size_t chunks = op->head.batch * record_chunks(op->head.shape);
    launch_dice_sums(gpu, kernel_blocks(gpu, KERNEL_dice_sums, chunks * BLOCK_THREADS), &arguments);
    launch_dice_terms(gpu, 1, &arguments);
    if (op->dx)
        launch_dice_gradients(gpu, pixel_blocks(gpu, KERNEL_dice_gradients, &op->head, arguments.work.team),
                              &arguments);
}
