// Lays out and launches the kernels of kernels/norm.h.
#include "gpu/channels.h"

#include "gpu/launch.h"

enum {
    MAX_BLOCK_COLUMNS = BLOCK_THREADS / PACK, // so that a block has a thread for each of its channels
    MIN_THREAD_ROWS = 4,
    MAX_BLOCKS_EACH = 6, // on a multiprocessor; bounds the partial sums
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

static size_t most_blocks(const Gpu *gpu) {
    return gpu->card.multiprocessors * MAX_BLOCKS_EACH;
}

static Columns columns_for(const Gpu *gpu, KernelId first_variant, size_t rows, size_t channels) {
    const Kernel *kernel = &gpu->kernels[kernel_variant(gpu, first_variant, is_wide(channels))];
    return columns_within(rows, channels, min_size(kernel->resident_blocks, most_blocks(gpu)));
}

static size_t grid_blocks(Columns columns) {
    return (size_t)columns.column_blocks * columns.row_blocks;
}

// Scratch holds two means for each channel, and then the partial sums.
size_t channels_scratch_bytes(const Gpu *gpu, size_t rows, size_t channels) {
    const size_t row_blocks = columns_within(rows, channels, most_blocks(gpu)).row_blocks;
    return (1 + row_blocks) * 2 * channels * sizeof(float);
}

void channels_affine(Gpu *gpu, size_t rows, size_t channels, AffineArguments arguments) {
    arguments.columns = columns_for(gpu, KERNEL_affine_fp32, rows, channels);
    launch_affine(gpu, is_wide(channels), grid_blocks(arguments.columns), &arguments);
}

static ColumnSumsArguments sum_columns(Gpu *gpu, size_t rows, size_t channels, const void *x, bool centred,
                                       void *scratch) {
    const ColumnSumsArguments sums = {columns_for(gpu, KERNEL_column_sums_fp32, rows, channels), x, scratch, centred};
    launch_column_sums(gpu, is_wide(channels), grid_blocks(sums.columns), &sums);
    return sums;
}

// NOLINTNEXTLINE(readability-non-const-parameter): the kernel writes `sums`
void channels_sum(Gpu *gpu, size_t rows, size_t channels, const void *x, float *sums, bool accumulate, void *scratch) {
    const Columns columns = sum_columns(gpu, rows, channels, x, false, scratch).columns;
    launch_finish_sums(gpu, divide_up(channels, SUM_CHANNELS),
                       &(FinishSumsArguments){columns, scratch, .first = sums, .accumulate = accumulate});
}

void channels_moments(Device *device, const MomentsOp *op) {
    Gpu *gpu = gpu_of(device);
    const size_t rows = op->batch * shape_pixels(op->shape);
    const ColumnSumsArguments sums = sum_columns(gpu, rows, op->shape.c, op->x, true, op->scratch);
    launch_finish_moments(gpu, divide_up(op->shape.c, SUM_CHANNELS),
                          &(FinishMomentsArguments){sums, gpu_is_bf16(gpu), op->moments});
}

void channels_norm_backward(Device *device, const NormBackwardOp *op) {
    Gpu *gpu = gpu_of(device);
    const size_t rows = op->batch * shape_pixels(op->shape);
    const size_t channels = op->shape.c;
    float *means = op->frozen ? NULL : op->scratch;
    NormBackwardArguments arguments = {.op = *op, .partials = (float *)op->scratch + 2 * channels, .means = means};
    const bool needs_sums = op->dgamma || op->dbeta || (op->dx && means);
    if (needs_sums || op->dresidual) {
        arguments.columns = columns_for(gpu, KERNEL_norm_sums_fp32, rows, channels);
        launch_norm_sums(gpu, is_wide(channels), grid_blocks(arguments.columns), &arguments);
    }
    if (needs_sums)
        launch_finish_sums(gpu, divide_up(channels, SUM_CHANNELS),
                           &(FinishSumsArguments){arguments.columns, arguments.partials, op->dbeta, op->dgamma, means,
                                                  op->accumulate});
    if (!op->dx)
        return;
    if (op->dresidual) {
        arguments.op.dy = op->dresidual;
        arguments.op.y = NULL;
        arguments.op.activation = (Activation){ACTIVATION_NONE, 0.0F};
    }
    arguments.columns = columns_for(gpu, KERNEL_norm_backward_fp32, rows, channels);
    launch_norm_backward(gpu, is_wide(channels), grid_blocks(arguments.columns), &arguments);
}
