// Operations as launches of our own kernels. Those that need more laying out have files of their own.
#include "gpu/launch.h"

enum { SOLO_VALUES = 32 }; // the longest row or record that one thread takes alone

void gpu_activate(Device *device, const ActivateOp *op) {
    spread_activate(gpu_of(device), is_wide(op->count), op->count, op);
}

void gpu_activate_backward(Device *device, const ActivateBackwardOp *op) {
    spread_activate_backward(gpu_of(device), is_wide(op->count), op->count, op);
}

void gpu_add(Device *device, const AddOp *op) {
    spread_add(gpu_of(device), is_wide(op->count), op->count, op);
}

void gpu_power(Device *device, const PowerOp *op) {
    spread_power(gpu_of(device), is_wide(op->count), op->count,
                 &(PowerArguments){op->count, op->factor, op->shift, op->exponent, .x = op->x, .to = op->y});
}

void gpu_power_backward(Device *device, const PowerBackwardOp *op) {
    const bool linear = op->exponent == 0 || op->exponent == 1;
    spread_power(
        gpu_of(device), is_wide(op->count), op->count,
        &(PowerArguments){op->count, op->factor, op->shift, op->exponent, linear ? NULL : op->x, op->dy, op->dx});
}

void gpu_dropout(Device *device, const DropoutOp *op) {
    const DropoutArguments arguments = {divisor_of(op->size), (uint32_t)((double)op->rate * 0x1p32), *op};
    spread_dropout(gpu_of(device), is_wide(op->size), op->batch * op->size, &arguments);
}

void gpu_copy_channels(Device *device, const CopyChannelsOp *op) {
    const bool wide = is_wide(op->count | op->x_channels | op->x_first | op->y_channels | op->y_first);
    spread_copy_channels(gpu_of(device), wide, op->pixels * op->count,
                         &(CopyChannelsArguments){divisor_of(op->count), *op});
}

void gpu_standardise(Device *device, const StandardiseOp *op) {
    Gpu *gpu = gpu_of(device);
    const size_t team = team_for_packs(op->filters.size, BLOCK_THREADS);
    launch_standardise(gpu, kernel_blocks(gpu, KERNEL_standardise, op->filters.count * team),
                       &(StandardiseArguments){(uint32_t)team, *op});
}

void gpu_standardise_backward(Device *device, const StandardiseBackwardOp *op) {
    Gpu *gpu = gpu_of(device);
    const size_t team = team_for_packs(op->filters.size, BLOCK_THREADS);
    launch_standardise_backward(gpu, kernel_blocks(gpu, KERNEL_standardise_backward, op->filters.count * team),
                                &(StandardiseBackwardArguments){(uint32_t)team, *op});
}

void gpu_norm_prepare(Device *device, const NormPrepareOp *op) {
    launch_norm_prepare(gpu_of(device), divide_up(op->channels, BLOCK_THREADS), op);
}

static LrnArguments lrn_arguments(const LrnShape *shape, const void *x, void *to) {
    const size_t terms = shape->within ? shape->size * shape->size : shape->size;
    return (LrnArguments){extent_of(shape->batch, shape->shape), *shape, shape->alpha / (float)terms, .x = x, .to = to};
}

static bool lrn_is_near(const LrnShape *shape) {
    return !shape->within && shape->size <= LRN_NEAR_SIZE;
}

static bool lrn_is_wide(const LrnShape *shape) {
    return is_wide(shape->shape.c) && (shape->within || lrn_is_near(shape));
}

void gpu_lrn(Device *device, const LrnOp *op) {
    const LrnArguments arguments = lrn_arguments(&op->shape, op->x, op->y);
    (lrn_is_near(&op->shape) ? spread_lrn_near : spread_lrn)(gpu_of(device), lrn_is_wide(&op->shape),
                                                             arguments.extent.count, &arguments);
}

// The general backward pass takes as many records at a time as keep its scratch small, and in the L2 cache.
static size_t lrn_chunk(size_t batch, Shape shape) {
    return min_size(batch, max_size(8 * MIB / (shape_size(shape) * sizeof(float)), 1));
}

void gpu_lrn_backward(Device *device, const LrnBackwardOp *op) {
    Gpu *gpu = gpu_of(device);
    const bool wide = lrn_is_wide(&op->shape);
    const bool near = lrn_is_near(&op->shape);
    const size_t chunk = near ? op->shape.batch : lrn_chunk(op->shape.batch, op->shape.shape);
    for (size_t first = 0; first < op->shape.batch; first += chunk) {
        const size_t offset = first * shape_size(op->shape.shape) * device->element_bytes;
        LrnShape part = op->shape;
        part.batch = min_size(chunk, op->shape.batch - first);
        LrnArguments arguments = lrn_arguments(&part, (const char *)op->x + offset, (char *)op->dx + offset);
        arguments.dy = (const char *)op->dy + offset;
        arguments.ratios = op->scratch;
        if (!near)
            spread_lrn(gpu, wide, arguments.extent.count, &arguments);
        (near ? spread_lrn_near_backward : spread_lrn_backward)(gpu, wide, arguments.extent.count, &arguments);
    }
}

static uint32_t team_for(size_t values) {
    return values <= SOLO_VALUES ? 1 : BLOCK_THREADS;
}

static void run_softmax(Gpu *gpu, size_t rows, size_t channels, const void *from, const void *dy, void *to) {
    const uint32_t team = team_for(channels);
    launch_softmax(gpu, kernel_blocks(gpu, KERNEL_softmax, rows * team),
                   &(SoftmaxArguments){(uint32_t)rows, (uint32_t)channels, team, gpu_is_bf16(gpu), from, dy, to});
}

void gpu_softmax(Device *device, const SoftmaxOp *op) {
    run_softmax(gpu_of(device), op->pixels, op->channels, op->x, NULL, op->y);
}

void gpu_softmax_backward(Device *device, const SoftmaxBackwardOp *op) {
    run_softmax(gpu_of(device), op->pixels, op->channels, op->y, op->dy, op->dx);
}

static HeadArguments head_arguments(const Gpu *gpu, const Head *head) {
    return (HeadArguments){*head, divisor_of(shape_pixels(head->shape)), team_for(shape_size(head->shape)),
                           gpu_is_bf16(gpu), gpu->arrivals};
}

void gpu_loss(Device *device, const LossOp *op) {
    Gpu *gpu = gpu_of(device);
    const HeadArguments head = head_arguments(gpu, &op->head);
    launch_loss(gpu, kernel_blocks(gpu, KERNEL_loss, op->head.batch * head.team),
                &(LossArguments){head, op->kind, op->smoothing, op->delta, (uint32_t)op->index, op->dx, op->own_mean,
                                 op->class_weights});
}

void gpu_accuracy(Device *device, const AccuracyOp *op) {
    Gpu *gpu = gpu_of(device);
    const HeadArguments head = head_arguments(gpu, &op->head);
    launch_accuracy(gpu, kernel_blocks(gpu, KERNEL_accuracy, op->head.batch * head.team),
                    &(AccuracyArguments){head, (uint32_t)min_size(op->top_k, UINT32_MAX), op->higher_wins});
}

void gpu_unpack(Device *device, const UnpackOp *op) {
    const UnpackArguments arguments = {extent_of(op->batch, op->format.shape), *op};
    spread_unpack(gpu_of(device), is_wide(arguments.extent.count), arguments.extent.count, &arguments);
}

void gpu_update(Device *device, const UpdateOp *op) {
    Gpu *gpu = gpu_of(device);
    if (op->segment_count)
        launch_update(gpu, kernel_blocks(gpu, KERNEL_update, op->count / PACK),
                      &(UpdateArguments){*op, gpu_is_bf16(gpu)});
}

void gpu_narrow(Device *device, const NarrowOp *op) {
    Gpu *gpu = gpu_of(device);
    launch_convert(gpu, kernel_blocks(gpu, KERNEL_convert, op->count / PACK),
                   &(ConvertArguments){op->count, op->x, op->y, .to_bf16 = gpu_is_bf16(gpu), .aligned = true});
}

void gpu_squared_norm(Device *device, const SquaredNormOp *op) {
    Gpu *gpu = gpu_of(device);
    const size_t blocks = kernel_blocks(gpu, KERNEL_squares, op->count / PACK);
    const SquaresArguments arguments = {*op, (uint32_t)blocks, gpu->square_partials};
    launch_squares(gpu, blocks, &arguments);
    launch_finish_squares(gpu, 1, &arguments);
}

void gpu_blend(Device *device, const BlendOp *op) {
    Gpu *gpu = gpu_of(device);
    launch_blend(gpu, kernel_blocks(gpu, KERNEL_blend, op->count / PACK), op);
}

size_t gpu_lrn_scratch(Device *device, size_t batch, Shape shape) {
    (void)device;
    return lrn_chunk(batch, shape) * shape_size(shape) * sizeof(float);
}

size_t gpu_head_scratch(Device *device, size_t batch, Shape shape) {
    (void)device, (void)shape;
    return batch * sizeof(Term);
}
