// Batch norm, with the residual add and the activation that follow it.
#include "cpu/kernels/norm_blocks.h"
#include "cpu/kernels/operations.h"
#include "cpu/kernels/set_sums.h"
#include "cpu/kernels/streaming.h"

// The sums, the means, and each thread's own sums; or what scale.c takes.
size_t sums_scratch(Device *device, size_t batch, Shape shape) {
    const Cpu *cpu = cpu_of(device);
    const size_t floats = channel_sums_floats(cpu, shape.c) + (1 + cpu->threads) * norm_sums_floats(shape.c);
    return max_size(floats * sizeof(float), set_pass_bytes(cpu, 1, batch * shape_pixels(shape), shape.c));
}

void moments(Device *device, const MomentsOp *op) {
    const Cpu *cpu = cpu_of(device);
    const size_t pixels = op->batch * shape_pixels(op->shape);
    const ChannelSums sums = channel_sums_start(cpu, op->scratch, op->shape.c);
    channel_sums_add_all(cpu, sums, op->x, pixels);
    channel_sums_to_moments(cpu, sums, pixels, op->moments);
}

static void track_statistics(const NormPrepareOp *op) {
    const float unbiased = (float)op->count / (float)(max_size(op->count, 2) - 1);
    for (size_t c = 0; c < op->channels; c++) {
        float rate = op->update_rate;
        if (op->running_weight) {
            op->running_weight[c] = (1 - rate) * op->running_weight[c] + 1;
            rate = 1 / op->running_weight[c];
        }
        op->running_mean[c] += rate * (op->moments[c] - op->running_mean[c]);
        op->running_variance[c] += rate * (op->moments[op->channels + c] * unbiased - op->running_variance[c]);
    }
}

void norm_prepare(Device *device, const NormPrepareOp *op) {
    (void)device;
    const size_t channels = op->channels;
    const float *means = op->moments ? op->moments : op->running_mean;
    const float *variances = op->moments ? op->moments + channels : op->running_variance;
    for (size_t c = 0; c < channels; c += LANES) {
        const size_t left = channels - c;
        const Vec mean = load_up_to(means + c, left),
                  inverse = 1 / square_root(load_up_to(variances + c, left) + op->epsilon);
        const Vec scale = load_or(op->gamma, c, left, 1) * inverse;
        store_up_to(op->coefficients + NORM_MEAN * channels + c, mean, left);
        store_up_to(op->coefficients + NORM_INVERSE_DEVIATION * channels + c, inverse, left);
        store_up_to(op->coefficients + NORM_SCALE * channels + c, scale, left);
        store_up_to(op->coefficients + NORM_SHIFT * channels + c,
                    load_or(op->beta, c, left, 0) + (load_or(op->input_bias, c, left, 0) - mean) * scale, left);
    }
    if (op->moments)
        track_statistics(op);
}

static NormBlock whole_pixels(size_t pixels, size_t channels, const float *coefficients, Activation activation) {
    return (NormBlock){pixels,   channels,     channels,   channels,
                       channels, coefficients, activation, max_size(AHEAD_FLOATS, 4 * channels)};
}

// NULL stays NULL.
static float *floats_from(const void *tensor, size_t first) {
    return tensor ? (float *)tensor + first : NULL;
}

typedef struct {
    NormApplyOp op;
    bool streaming;
} Apply;

static void apply_rows(const void *context, Range pixels, size_t thread) {
    (void)thread;
    const Apply *job = context;
    const NormApplyOp *op = &job->op;
    const size_t at = pixels.first * op->shape.c;
    const NormBlock block = whole_pixels(pixels.count, op->shape.c, op->coefficients, op->activation);
    norm_block_apply(&block, &(Normalise){.x = floats_from(op->x, at),
                                          .residual = floats_from(op->residual, at),
                                          .residual_coefficients = op->residual ? op->residual_coefficients : NULL,
                                          .preactivation = floats_from(op->preactivation, at),
                                          .signs = op->signs ? op->signs + at / 8 : NULL,
                                          .y = floats_from(op->y, at),
                                          .streaming = job->streaming});
    end_streaming();
}

void norm_apply(Device *device, const NormApplyOp *op) {
    const Cpu *cpu = cpu_of(device);
    const size_t pixels = op->batch * shape_pixels(op->shape);
    if (op->prepare)
        norm_prepare(device, op->prepare);
    const Apply job = {*op, should_stream(cpu, pixels, op->shape.c, op->y == op->x || op->y == op->residual)};
    run_rows(cpu, pixels, op->shape.c, apply_rows, &job);
}

typedef struct {
    NormBackwardOp op;
    size_t pixels, tasks;
    ChannelSums sums;
    float *thread_sums;
} Backward;

static Gate gate_from(const NormBackwardOp *op, size_t pixel) {
    const size_t at = pixel * op->shape.c;
    return (Gate){floats_from(op->x, at), floats_from(op->dy, at), floats_from(op->saved, at),
                  op->signs ? op->signs + at / 8 : NULL, NULL};
}

static void sum_task(const void *context, size_t task, size_t thread) {
    enum { BLOCK_PIXELS = 64 };
    const Backward *job = context;
    const NormBackwardOp *op = &job->op;
    const size_t channels = op->shape.c;
    NormSums sums = norm_sums_start(job->sums, task, job->thread_sums + thread * norm_sums_floats(channels));
    const Range share = range_part(job->pixels, job->tasks, task);
    for (size_t first = share.first; first < range_end(share); first += BLOCK_PIXELS) {
        const Range pixels = range_from(first, BLOCK_PIXELS, range_end(share));
        const NormBlock block = whole_pixels(pixels.count, channels, op->coefficients, op->activation);
        const Gate gate = gate_from(op, first);
        norm_block_sum(&block, &gate, &sums, 0, floats_from(op->dresidual, first * channels));
        norm_sums_advance(&sums, pixels.count, range_end(pixels) == range_end(share));
    }
}

static void gradient_rows(const void *context, Range pixels, size_t thread) {
    (void)thread;
    const NormBackwardOp *op = context;
    const NormBlock block = whole_pixels(pixels.count, op->shape.c, op->coefficients, op->activation);
    const Gate gate = gate_from(op, pixels.first);
    norm_block_gradient(&block, &gate, op->means, floats_from(op->dx, pixels.first * op->shape.c));
}

void norm_backward(Device *device, const NormBackwardOp *op) {
    const Cpu *cpu = cpu_of(device);
    const size_t channels = op->shape.c;
    float *own_means = (float *)op->scratch + channel_sums_floats(cpu, channels);
    Backward job = {.op = *op,
                    .pixels = op->batch * shape_pixels(op->shape),
                    .thread_sums = own_means + norm_sums_floats(channels)};
    job.op.means = op->means ? op->means : own_means;
    if (!op->has_means) {
        job.sums = channel_sums_start(cpu, op->scratch, channels);
        job.tasks = light_task_count(cpu, job.pixels, channels);
        workers_run(cpu->workers, job.tasks, sum_task, &job);
        norm_sums_finish(cpu, job.sums, job.pixels, op->coefficients, job.op.means, op->dgamma, op->dbeta,
                         op->accumulate);
    }
    if (op->frozen)
        zero_floats(own_means, 2 * channels);
    if (op->dresidual) { // it already holds g
        job.op.dy = op->dresidual;
        job.op.activation.kind = ACTIVATION_NONE;
    }
    if (op->dx)
        run_rows(cpu, job.pixels, channels, gradient_rows, &job.op);
}
