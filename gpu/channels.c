#include "gpu/channels.h"

#include "gpu/columns.h"

size_t channels_scratch_bytes(const Gpu *gpu, size_t rows, size_t channels) {
    return summing_bytes(gpu, 1, rows, channels);
}

size_t gpu_sums_scratch(Device *device, size_t batch, Shape shape) {
    return channels_scratch_bytes(gpu_of(device), batch * shape_pixels(shape), shape.c);
}

void channels_affine(Gpu *gpu, size_t rows, size_t channels, AffineArguments arguments) {
    arguments.columns = columns_for(gpu, KERNEL_affine_fp32, 1, rows, channels);
    arguments.x_channels = arguments.x_channels ? arguments.x_channels : (uint32_t)channels;
    launch_affine(gpu, is_wide(channels), grid_blocks(arguments.columns), &arguments);
}

static void sum_columns(Gpu *gpu, size_t sets, size_t rows, size_t channels, void *scratch,
                        ColumnSumsArguments arguments) {
    arguments.columns = columns_for(gpu, KERNEL_column_sums_fp32, sets, rows, channels);
    arguments.summing = summing_in(gpu, scratch, arguments.columns);
    launch_column_sums(gpu, is_wide(channels), grid_blocks(arguments.columns), &arguments);
}

// NOLINTNEXTLINE(readability-non-const-parameter): the kernel writes `sums`
void channels_sum(Gpu *gpu, size_t rows, size_t channels, const void *x, float *sums, bool accumulate, void *scratch) {
    sum_columns(gpu, 1, rows, channels, scratch, (ColumnSumsArguments){.x = x, .sums = sums, .accumulate = accumulate});
}

// NOLINTNEXTLINE(readability-non-const-parameter): the kernel writes `moments`
void channels_moments(Gpu *gpu, size_t sets, size_t rows, size_t channels, const void *x, float *moments,
                      void *scratch) {
    sum_columns(gpu, sets, rows, channels, scratch, (ColumnSumsArguments){.x = x, .moments = moments});
}

void gpu_moments(Device *device, const MomentsOp *op) {
    channels_moments(gpu_of(device), 1, op->batch * shape_pixels(op->shape), op->shape.c, op->x, op->moments,
                     op->scratch);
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
    NormBackwardArguments arguments = {.op = *op, .means = op->means ? op->means : op->frozen ? NULL : op->scratch};
    if (!op->has_means && (op->means || op->dgamma || op->dbeta || op->dresidual || (op->dx && arguments.means))) {
        arguments.columns = columns_for(gpu, KERNEL_norm_sums_fp32, 1, rows, channels);
        arguments.summing = summing_in(gpu, op->scratch, arguments.columns);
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
    arguments.columns = columns_for(gpu, KERNEL_norm_backward_fp32, 1, rows, channels);
    launch_norm_backward(gpu, is_wide(channels), grid_blocks(arguments.columns), &arguments);
}

void gpu_scale(Device *device, const ScaleOp *op) {
    Gpu *gpu = gpu_of(device);
    const Shape shape = op->shape.shape;
    const Columns columns = columns_for(gpu, KERNEL_scale_fp32, 1, op->shape.batch * shape_pixels(shape), shape.c);
    launch_scale(gpu, is_wide(shape.c), grid_blocks(columns), &(ScaleArguments){columns, *op});
}

// Shared values get their channels' sums by way of the scratch.
void gpu_scale_backward(Device *device, const ScaleBackwardOp *op) {
    Gpu *gpu = gpu_of(device);
    const Shape shape = op->shape.shape;
    const Columns columns =
        columns_for(gpu, KERNEL_scale_backward_fp32, 1, op->shape.batch * shape_pixels(shape), shape.c);
    ScaleBackwardArguments arguments = {columns, summing_in(gpu, op->scratch, columns), *op};
    ScaleBackwardOp *own = &arguments.op;
    if (op->shape.shared) {
        own->dweight = op->dweight ? op->scratch : NULL;
        own->dbias = op->dbias ? (float *)op->scratch + shape.c : NULL;
        own->accumulate = false;
    }
    launch_scale_backward(gpu, is_wide(shape.c), grid_blocks(columns), &arguments);
    if (op->shape.shared && op->dweight)
        launch_join_channels(gpu, 1,
                             &(JoinChannelsArguments){columns.channels, own->dweight, op->dweight, op->accumulate});
    if (op->shape.shared && op->dbias)
        launch_join_channels(gpu, 1, &(JoinChannelsArguments){columns.channels, own->dbias, op->dbias, op->accumulate});
}

// A thread for each output would leave most of the card idle on the large images of squeeze-and-excite.
void gpu_pool(Device *device, const PoolOp *op) {
    Gpu *gpu = gpu_of(device);
    const PoolShape *s = &op->shape;
    if (pool_is_global_average(s)) {
        const Columns columns = columns_in_blocks(gpu, s->batch, shape_pixels(s->in), s->in.c);
        launch_column_sums(gpu, is_wide(s->in.c), grid_blocks(columns),
                           &(ColumnSumsArguments){columns, .x = op->x, .means = op->y});
    } else {
        const PoolArguments arguments = {extent_of(s->batch, s->out), *op};
        spread_pool(gpu, is_wide(s->in.c), arguments.extent.count, &arguments);
    }
}

void gpu_pool_backward(Device *device, const PoolBackwardOp *op) {
    Gpu *gpu = gpu_of(device);
    const PoolShape *shape = &op->shape;
    const Columns columns =
        columns_for(gpu, KERNEL_pool_backward_fp32, 1, shape->batch * shape_pixels(shape->in), shape->in.c);
    const PoolBackwardArguments arguments = {columns,
                                             summing_in(gpu, op->scratch, columns),
                                             extent_of(shape->batch, shape->in),
                                             divisor_of(shape->stride.h),
                                             divisor_of(shape->stride.w),
                                             *op};
    launch_pool_backward(gpu, is_wide(shape->in.c), grid_blocks(arguments.columns), &arguments);
}
