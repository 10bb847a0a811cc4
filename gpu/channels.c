// Lays out and launches the kernels that give each thread a column.
#include "gpu/channels.h"

#include "gpu/launch.h"

enum {
    MAX_BLOCK_COLUMNS = BLOCK_THREADS / PACK, // so that a block has a thread for each of its channels
    MIN_THREAD_ROWS = 4,
};

static Columns columns_within(size_t rows, size_t channels, size_t blocks) {
    const size_t packs = is_wide(channels) ? channels / PACK : channels;
    const size_t column_blocks = divide_up(packs, MAX_BLOCK_COLUMNS);
    const size_t block_columns = divide_up(packs, column_blocks);
    const size_t block_rows = BLOCK_THREADS / block_columns;
    const size_t row_blocks = min_size(divide_up(rows, block_rows * MIN_THREAD_ROWS), blocks / column_blocks);
    return (Columns){(uint32_t)rows,       (uint32_t)channels,      (uint32_t)block_columns,
                     (uint32_t)block_rows, (uint32_t)column_blocks, (uint32_t)max_size(row_blocks, 1)};
}

static Columns columns_for(const Gpu *gpu, KernelId first_variant, size_t rows, size_t channels) {
    const Kernel *kernel = &gpu->kernels[kernel_variant(gpu, first_variant, is_wide(channels))];
    return columns_within(rows, channels, min_size(kernel->resident_blocks, summing_blocks(gpu)));
}

static size_t grid_blocks(Columns columns) {
    return (size_t)columns.column_blocks * columns.row_blocks;
}

// Scratch holds two means for each channel, and then the partial sums of every level.
size_t channels_scratch_bytes(const Gpu *gpu, size_t rows, size_t channels) {
    size_t pairs = 1;
    size_t count = columns_within(rows, channels, summing_blocks(gpu)).row_blocks;
    for (; count > 1; count = divide_up(count, SUM_FAN))
        pairs += count;
    return pairs * 2 * channels * sizeof(float);
}

size_t gpu_sums_scratch(Device *device, size_t batch, Shape shape) {
    return channels_scratch_bytes(gpu_of(device), batch * shape_pixels(shape), shape.c);
}

static Summing summing_in(const Gpu *gpu, void *scratch, size_t channels) {
    return (Summing){scratch ? (float *)scratch + 2 * channels : NULL, gpu->arrivals};
}

void channels_affine(Gpu *gpu, size_t rows, size_t channels, AffineArguments arguments) {
    arguments.columns = columns_for(gpu, KERNEL_affine_fp32, rows, channels);
    arguments.x_channels = arguments.x_channels ? arguments.x_channels : (uint32_t)channels;
    launch_affine(gpu, is_wide(channels), grid_blocks(arguments.columns), &arguments);
}

static void sum_columns(Gpu *gpu, size_t rows, size_t channels, void *scratch, ColumnSumsArguments arguments) {
    arguments.columns = columns_for(gpu, KERNEL_column_sums_fp32, rows, channels);
    arguments.summing = summing_in(gpu, scratch, channels);
    launch_column_sums(gpu, is_wide(channels), grid_blocks(arguments.columns), &arguments);
}

// NOLINTNEXTLINE(readability-non-const-parameter): the kernel writes `sums`
void channels_sum(Gpu *gpu, size_t rows, size_t channels, const void *x, float *sums, bool accumulate, void *scratch) {
    sum_columns(gpu, rows, channels, scratch, (ColumnSumsArguments){.x = x, .sums = sums, .accumulate = accumulate});
}

void gpu_moments(Device *device, const MomentsOp *op) {
    sum_columns(gpu_of(device), op->batch * shape_pixels(op->shape), op->shape.c, op->scratch,
                (ColumnSumsArguments){.x = op->x, .moments = op->moments});
}

void gpu_norm_apply(Device *device, const NormApplyOp *op) {
    const size_t channels = op->shape.c;
    AffineArguments arguments = {.x = op->x,
                                 .residual = op->residual,
                                 .activation = op->activation,
                                 .preactivation = op->preactivation,
                                 .y = op->y,
                                 .signs = op->signs};
    if (op->prepare) {
        arguments.prepare = *op->prepare;
    } else {
        arguments.scale = op->coefficients + NORM_SCALE * channels;
        arguments.shift = op->coefficients + NORM_SHIFT * channels;
    }
    if (op->residual_coefficients) {
        arguments.residual_scale = op->residual_coefficients + NORM_SCALE * channels;
        arguments.residual_shift = op->residual_coefficients + NORM_SHIFT * channels;
    }
    channels_affine(gpu_of(device), op->batch * shape_pixels(op->shape), channels, arguments);
}

void gpu_norm_backward(Device *device, const NormBackwardOp *op) {
    Gpu *gpu = gpu_of(device);
    const size_t rows = op->batch * shape_pixels(op->shape);
    const size_t channels = op->shape.c;
    NormBackwardArguments arguments = {
        .summing = summing_in(gpu, op->scratch, channels), .op = *op, .means = op->frozen ? NULL : op->scratch};
    if (op->dgamma || op->dbeta || op->dresidual || (op->dx && arguments.means)) {
        arguments.columns = columns_for(gpu, KERNEL_norm_sums_fp32, rows, channels);
        launch_norm_sums(gpu, is_wide(channels), grid_blocks(arguments.columns), &arguments);
    }
    if (!op->dx)
        return;
    if (op->dresidual) {
        arguments.op.dy = op->dresidual;
        arguments.op.saved = NULL;
        arguments.op.signs = NULL;
        arguments.op.activation = (Activation){ACTIVATION_NONE, 0.0F};
    }
    arguments.columns = columns_for(gpu, KERNEL_norm_backward_fp32, rows, channels);
    launch_norm_backward(gpu, is_wide(channels), grid_blocks(arguments.columns), &arguments);
}

void gpu_pool_backward(Device *device, const PoolBackwardOp *op) {
    Gpu *gpu = gpu_of(device);
    const PoolShape *shape = &op->shape;
    const PoolBackwardArguments arguments = {
        columns_for(gpu, KERNEL_pool_backward_fp32, shape->batch * shape_pixels(shape->in), shape->in.c),
        summing_in(gpu, op->scratch, shape->in.c),
        extent_of(shape->batch, shape->in),
        divisor_of(shape->stride.h),
        divisor_of(shape->stride.w),
        *op};
    launch_pool_backward(gpu, is_wide(shape->in.c), grid_blocks(arguments.columns), &arguments);
}
