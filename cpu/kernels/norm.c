// Batch norm, with the residual add and the activation that follow it.
#include "cpu/kernels/activations.h"
#include "cpu/kernels/channel_sums.h"
#include "cpu/kernels/operations.h"
#include "cpu/kernels/set_sums.h"
#include "cpu/kernels/streaming.h"

// So many pixels are summed in float before the sums move to double.
enum { CHUNK_PIXELS = 128 };

// An activation that is not ReLU-like works on pieces of about so many floats, which stay in the nearest cache.
enum { PIECE_FLOATS = 1024 };

static size_t piece_pixels(size_t channels) {
    return max_size(PIECE_FLOATS / channels, 1);
}

static size_t padded(size_t channels) {
    return round_up(channels, LINE_FLOATS);
}

// Two rows of sums, and a piece.
static size_t thread_floats(size_t channels) {
    return 2 * padded(channels) + max_size(padded(channels), PIECE_FLOATS);
}

// The sums, two rows of floats for all threads, and each thread's own; or what scale.c takes.
size_t sums_scratch(Device *device, size_t batch, Shape shape) {
    const Cpu *cpu = cpu_of(device);
    const size_t floats =
        channel_sums_floats(cpu, shape.c) + 2 * padded(shape.c) + cpu->threads * thread_floats(shape.c);
    return max_size(floats * sizeof(float), set_pass_bytes(cpu, 1, batch * shape_pixels(shape), shape.c));
}

void moments(Device *device, const MomentsOp *op) {
    const Cpu *cpu = cpu_of(device);
    const size_t pixels = op->batch * shape_pixels(op->shape);
    const ChannelSums sums = channel_sums_start(cpu, op->scratch, op->shape.c);
    channel_sums_add_all(cpu, sums, op->x, pixels);
    channel_sums_to_moments(cpu, sums, pixels, op->moments);
}

void norm_prepare(Device *device, const NormPrepareOp *op) {
    (void)device;
    const size_t channels = op->channels;
    const float unbiased = (float)op->count / (float)(max_size(op->count, 2) - 1);
    for (size_t c = 0; c < channels; c++) {
        const float mean = op->moments ? op->moments[c] : op->running_mean[c];
        const float variance = op->moments ? op->moments[channels + c] : op->running_variance[c];
        if (op->moments) {
            float rate = op->update_rate;
            if (op->running_weight) {
                op->running_weight[c] = (1 - rate) * op->running_weight[c] + 1;
                rate = 1 / op->running_weight[c];
            }
            op->running_mean[c] += rate * (mean - op->running_mean[c]);
            op->running_variance[c] += rate * (variance * unbiased - op->running_variance[c]);
        }
        const float inverse = 1 / sqrtf(variance + op->epsilon), scale = (op->gamma ? op->gamma[c] : 1) * inverse;
        op->coefficients[NORM_MEAN * channels + c] = mean;
        op->coefficients[NORM_INVERSE_DEVIATION * channels + c] = inverse;
        op->coefficients[NORM_SCALE * channels + c] = scale;
        op->coefficients[NORM_SHIFT * channels + c] =
            (op->beta ? op->beta[c] : 0) + ((op->input_bias ? op->input_bias[c] : 0) - mean) * scale;
    }
}

// The backward pass repeats this to find the activation's input, and must round the same way.
INLINE Vec normalise(Vec x, const float *coefficients, size_t channels, size_t c) {
    return multiply_add(x, load_up_to(coefficients + NORM_SCALE * channels + c, channels - c),
                        load_up_to(coefficients + NORM_SHIFT * channels + c, channels - c));
}

// A vector's signs are half a byte, one or two. Vectors are stored in their order.
INLINE void store_signs(uint8_t *signs, size_t at, uint32_t bits) {
    signs[at / 8] = (uint8_t)(LANES < 8 && at % 8 ? signs[at / 8] | bits << LANES : bits);
    if (LANES > 8)
        signs[at / 8 + 1] = (uint8_t)(bits >> 8);
}

INLINE uint32_t load_signs(const uint8_t *signs, size_t at) {
    return LANES > 8 ? signs[at / 8] | (uint32_t)signs[at / 8 + 1] << 8 : (uint32_t)signs[at / 8] >> at % 8;
}

typedef struct {
    NormApplyOp op;
    bool streaming;
} Apply;

// Writes the pixels from `to` on. The slope is 1 for an activation that is not ReLU-like.
INLINE void apply(const NormApplyOp *op, Range pixels, float *to, bool streaming) {
    const size_t channels = op->shape.c;
    const float *x = op->x, *residual = op->residual;
    const Vec slope = splat(activation_slope(op->activation));
    for (size_t pixel = pixels.first * channels; pixel < range_end(pixels) * channels;
         pixel += channels, to += channels) {
        for (size_t c = 0; c < channels; c += LANES) {
            const size_t left = channels - c;
            Vec y = normalise(load_up_to(x + pixel + c, left), op->coefficients, channels, c);
            if (residual) {
                const Vec term = load_up_to(residual + pixel + c, left);
                y += op->residual_coefficients ? normalise(term, op->residual_coefficients, channels, c) : term;
            }
            if (op->signs)
                store_signs(op->signs, pixel + c, sign_bits(y));
            put(to + c, leaky_relu(y, slope), left, streaming);
        }
    }
}

static void apply_rows(const void *context, Range pixels, size_t thread) {
    (void)thread;
    const NormApplyOp op = ((const Apply *)context)->op;
    const bool streaming = ((const Apply *)context)->streaming, relu_like = activation_is_relu_like(op.activation);
    const size_t channels = op.shape.c, step = piece_pixels(channels);
    if (relu_like)
        apply(&op, pixels, (float *)op.y + pixels.first * channels, streaming);
    _Alignas(Vec) float buffer[PIECE_FLOATS];
    for (size_t first = pixels.first; !relu_like && first < range_end(pixels); first += step) {
        const Range piece = range_from(first, step, range_end(pixels));
        float *y = (float *)op.y + first * channels, *spare = channels <= PIECE_FLOATS ? buffer : y;
        float *input = op.preactivation ? (float *)op.preactivation + first * channels : spare;
        apply(&op, piece, input, false);
        activate_floats(op.activation, input, y, piece.count * channels, streaming && input != y,
                        (const float *)op.x + range_end(piece) * channels);
    }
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
    ChannelSums sums; // of g and of g · (x - mean)
    float *rows;      // the scratch after the sums
} Backward;

// g = dy · activation', for a ReLU-like one.
INLINE Vec gated(const NormBackwardOp *op, Vec x, size_t at, size_t c, Vec slope) {
    const size_t left = op->shape.c - c;
    const Vec dy = load_up_to((const float *)op->dy + at, left);
    if (op->activation.kind == ACTIVATION_NONE)
        return dy;
    if (op->signs)
        return if_bit(load_signs(op->signs, at), dy, dy * slope);
    const Vec sign =
        op->saved ? load_up_to((const float *)op->saved + at, left) : normalise(x, op->coefficients, op->shape.c, c);
    return leaky_relu_gradient(sign, dy, slope);
}

static void sum_chunk(const NormBackwardOp *shared, Range pixels, float *sums, float *products) {
    const NormBackwardOp op = *shared;
    const size_t channels = op.shape.c;
    const Vec slope = splat(activation_slope(op.activation));
    for (size_t pixel = pixels.first * channels; pixel < range_end(pixels) * channels; pixel += channels) {
        for (size_t c = 0; c < channels; c += LANES) {
            const size_t left = channels - c;
            const Vec x = load_up_to((const float *)op.x + pixel + c, left), g = gated(&op, x, pixel + c, c, slope);
            const Vec centred = x - load_up_to(op.coefficients + NORM_MEAN * channels + c, left);
            store(sums + c, load(sums + c) + g);
            store(products + c, multiply_add(g, centred, load(products + c)));
            if (op.dresidual)
                store_up_to((float *)op.dresidual + pixel + c, g, left);
        }
    }
}

// For any other activation: writes g to dresidual, and sums that.
static void gate_and_sum(const NormBackwardOp *op, Range pixels, float *sums, float *products, float *buffer) {
    const size_t channels = op->shape.c, step = piece_pixels(channels);
    const NormApplyOp forward = {.shape = op->shape, .x = op->x, .coefficients = op->coefficients};
    const NormBackwardOp of_g = {.shape = op->shape, .x = op->x, .dy = op->dresidual, .coefficients = op->coefficients};
    for (size_t first = pixels.first; first < range_end(pixels); first += step) {
        const Range piece = range_from(first, step, range_end(pixels));
        const size_t at = first * channels, count = piece.count * channels;
        if (!op->saved)
            apply(&forward, piece, buffer, false);
        if (!op->saved && activation_need(op->activation) == NEEDS_OUTPUT)
            activate_floats(op->activation, buffer, buffer, count, false, buffer);
        activate_floats_backward(op->activation, op->saved ? (const float *)op->saved + at : buffer,
                                 (const float *)op->dy + at, (float *)op->dresidual + at, count,
                                 (const float *)op->x + at + count);
        sum_chunk(&of_g, piece, sums, products);
    }
}

static void sum_task(const void *context, size_t task, size_t thread) {
    const Backward *job = context;
    const size_t channels = job->op.shape.c;
    float *sums = job->rows + 2 * padded(channels) + thread * thread_floats(channels),
          *products = sums + padded(channels);
    double *totals = channel_sums_part(job->sums, task);
    const Range share = range_part(job->pixels, job->tasks, task);
    for (size_t first = share.first; first < range_end(share); first += CHUNK_PIXELS) {
        zero_floats(sums, 2 * padded(channels));
        const Range chunk = range_from(first, CHUNK_PIXELS, range_end(share));
        if (activation_is_relu_like(job->op.activation))
            sum_chunk(&job->op, chunk, sums, products);
        else
            gate_and_sum(&job->op, chunk, sums, products, products + padded(channels));
        for (size_t c = 0; c < channels; c++) {
            totals[c] += sums[c];
            totals[channels + c] += products[c];
        }
    }
}

// dx = scale · (g - offset - (x - mean) · tilt)
static void gradient_rows(const void *context, Range pixels, size_t thread) {
    (void)thread;
    const Backward *job = context;
    const NormBackwardOp op = job->op;
    const size_t channels = op.shape.c;
    const float *offset = job->rows, *tilt = offset + padded(channels);
    const Vec slope = splat(activation_slope(op.activation));
    for (size_t pixel = pixels.first * channels; pixel < range_end(pixels) * channels; pixel += channels) {
        for (size_t c = 0; c < channels; c += LANES) {
            const size_t left = channels - c;
            const Vec x = load_up_to((const float *)op.x + pixel + c, left), g = gated(&op, x, pixel + c, c, slope);
            const Vec centred = x - load_up_to(op.coefficients + NORM_MEAN * channels + c, left);
            const Vec dx = multiply_add(-centred, load(tilt + c), g - load(offset + c));
            store_up_to((float *)op.dx + pixel + c, dx * load_up_to(op.coefficients + NORM_SCALE * channels + c, left),
                        left);
        }
    }
}

void norm_backward(Device *device, const NormBackwardOp *op) {
    const Cpu *cpu = cpu_of(device);
    const size_t channels = op->shape.c;
    Backward job = {.op = *op,
                    .pixels = op->batch * shape_pixels(op->shape),
                    .sums = channel_sums_start(cpu, op->scratch, channels),
                    .rows = (float *)op->scratch + channel_sums_floats(cpu, channels)};
    job.tasks = light_task_count(cpu, job.pixels, channels);
    workers_run(cpu->workers, job.tasks, sum_task, &job);
    channel_sums_gather(cpu, job.sums);

    zero_floats(job.rows, 2 * padded(channels));
    for (size_t c = 0; c < channels; c++) {
        const double inverse = op->coefficients[NORM_INVERSE_DEVIATION * channels + c];
        const double dbeta = job.sums.all[c], dgamma = job.sums.all[channels + c] * inverse;
        if (op->dbeta)
            op->dbeta[c] = (op->accumulate ? op->dbeta[c] : 0) + (float)dbeta;
        if (op->dgamma)
            op->dgamma[c] = (op->accumulate ? op->dgamma[c] : 0) + (float)dgamma;
        if (!op->frozen) {
            job.rows[c] = (float)(dbeta / (double)job.pixels);
            job.rows[padded(channels) + c] = (float)(dgamma * inverse / (double)job.pixels);
        }
    }
    if (op->dresidual) { // it already holds g
        job.op.dy = op->dresidual;
        job.op.activation.kind = ACTIVATION_NONE;
    }
    if (op->dx)
        run_rows(cpu, job.pixels, channels, gradient_rows, &job);
}
