// Launches the kernels that permute axes, and pad and resize images.
#include "device/permutation.h"
#include "gpu/launch.h"

enum { LEAST_TILE_SIDE = 16 }; // of a matrix that is worth transposing in tiles

// With `but_last`, those that vary fastest in x and in y are left out.
static Axes axes_of(const Permutation *p, bool but_last) {
    Axes axes = {0};
    for (size_t axis = p->rank; axis-- > 0;) {
        if (but_last && (axis == p->x_last || axis == p->rank - 1))
            continue;
        axes.sizes[axes.rank] = divisor_of(p->sizes[axis]);
        axes.x_steps[axes.rank] = (uint32_t)p->x_steps[axis];
        axes.y_steps[axes.rank++] = (uint32_t)p->y_steps[axis];
    }
    return axes;
}

void gpu_permute(Device *device, const PermuteOp *op) {
    Gpu *gpu = gpu_of(device);
    const Permutation p = permutation_of(op);
    const size_t y_last = p.rank - 1, rows = p.sizes[y_last], columns = p.sizes[p.x_last];
    if (p.x_last == y_last || min_size(rows, columns) < LEAST_TILE_SIDE) {
        spread_permute(gpu, is_wide(p.count), p.count,
                       &(PermuteArguments){axes_of(&p, false), (uint32_t)p.count, p.x_last == y_last && is_wide(rows),
                                           op->x, op->y});
        return;
    }
    const size_t row_tiles = divide_up(rows, TILE_SIDE), column_tiles = divide_up(columns, TILE_SIDE);
    const size_t tiles = p.count / (rows * columns) * row_tiles * column_tiles;
    launch_transpose(gpu, kernel_blocks(gpu, KERNEL_transpose, tiles * BLOCK_THREADS),
                     &(TransposeArguments){.matrices = axes_of(&p, true),
                                           .rows = (uint32_t)rows,
                                           .columns = (uint32_t)columns,
                                           .x_step = (uint32_t)p.x_steps[y_last],
                                           .y_step = (uint32_t)p.y_steps[p.x_last],
                                           .tiles = (uint32_t)tiles,
                                           .row_tiles = divisor_of(row_tiles),
                                           .column_tiles = divisor_of(column_tiles),
                                           .bf16 = gpu_is_bf16(gpu),
                                           .x = op->x,
                                           .y = op->y});
}

void gpu_pad(Device *device, const PadOp *op) {
    const PadArguments arguments = {extent_of(op->shape.batch, op->shape.out), op->shape, op->x, op->y};
    spread_pad(gpu_of(device), is_wide(op->shape.in.c), arguments.extent.count, &arguments);
}

void gpu_pad_backward(Device *device, const PadBackwardOp *op) {
    const PadArguments arguments = {extent_of(op->shape.batch, op->shape.in), op->shape, op->dy, op->dx};
    spread_pad_backward(gpu_of(device), is_wide(op->shape.in.c), arguments.extent.count, &arguments);
}

static UpsampleArguments upsample_arguments(const UpsampleShape *s, bool backward, const void *from, void *to) {
    return (UpsampleArguments){extent_of(s->batch, backward ? s->in : s->out),
                               upsample_axis(s->mode, s->in.h, s->out.h),
                               upsample_axis(s->mode, s->in.w, s->out.w),
                               backward ? s->out : s->in,
                               from,
                               to};
}

void gpu_upsample(Device *device, const UpsampleOp *op) {
    const UpsampleArguments arguments = upsample_arguments(&op->shape, false, op->x, op->y);
    spread_upsample(gpu_of(device), is_wide(op->shape.in.c), arguments.extent.count, &arguments);
}

void gpu_upsample_backward(Device *device, const UpsampleBackwardOp *op) {
    const UpsampleArguments arguments = upsample_arguments(&op->shape, true, op->dy, op->dx);
    spread_upsample_backward(gpu_of(device), is_wide(op->shape.in.c), arguments.extent.count, &arguments);
}
