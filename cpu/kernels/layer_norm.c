// A pixel's sums are long chains of dependent instructions, so the loops work on several pixels at once.
#include "cpu/kernels/layer_norm.h"

#include "cpu/kernels/set_sums.h"
#include "cpu/kernels/streaming.h"

enum { TOGETHER = 4 };

#define EACH_PIXEL(i) UNROLL for (size_t i = 0; (i) < count; (i)++)

typedef struct {
    GroupNormOp op;
    bool streaming;
} Forward;

// The mean is taken about the first channel, and the variance about the mean.
INLINE void normalise_pixels(const GroupNormOp *op, size_t first, const size_t count, bool streaming) {
    const size_t channels = op->shape.shape.c;
    const float *x = (const float *)op->x + first * channels, share = 1 / (float)channels;
    float *y = (float *)op->y + first * channels, means[TOGETHER], inverses[TOGETHER];
    Vec sums[TOGETHER] = {0}, squares[TOGETHER] = {0};
    for (size_t c = 0; c < channels; c += LANES)
        EACH_PIXEL(i)
    sums[i] += first_lanes_of(load_up_to(x + i * channels + c, channels - c) - x[i * channels], channels - c);
    EACH_PIXEL(i) means[i] = x[i * channels] + sum_of_lanes(sums[i]) * share;
    for (size_t c = 0; c < channels; c += LANES) {
        EACH_PIXEL(i) {
            const Vec distance =
                first_lanes_of(load_up_to(x + i * channels + c, channels - c) - means[i], channels - c);
            squares[i] = multiply_add(distance, distance, squares[i]);
        }
    }
    EACH_PIXEL(i) {
        inverses[i] = 1 / sqrtf(sum_of_lanes(squares[i]) * share + op->shape.epsilon);
        op->statistics[2 * (first + i)] = means[i];
        op->statistics[2 * (first + i) + 1] = inverses[i];
    }
    const size_t ahead = max_size(TOGETHER * channels, AHEAD_FLOATS);
    EACH_PIXEL(i) {
        for (size_t c = 0, at = i * channels; c < channels; c += LANES, at += LANES) {
            const size_t left = channels - c;
            __builtin_prefetch(x + at + ahead);
            const Vec u = (load_up_to(x + at, left) - means[i]) * inverses[i];
            put_ahead(y + at, multiply_add(u, load_or(op->gamma, c, left, 1), load_or(op->beta, c, left, 0)), left,
                      streaming);
        }
    }
}

// Takes pixels in the same fours however the work is shared out, since the two loops need not round alike.
static void normalise_rows(const void *context, Range fours, size_t thread) {
    (void)thread;
    const GroupNormOp op = ((const Forward *)context)->op;
    const bool streaming = ((const Forward *)context)->streaming;
    const size_t end = min_size(range_end(fours) * TOGETHER, group_norm_sets(&op.shape));
    size_t pixel = fours.first * TOGETHER;
    for (; pixel + TOGETHER <= end; pixel += TOGETHER)
        normalise_pixels(&op, pixel, TOGETHER, streaming);
    for (; pixel < end; pixel++)
        normalise_pixels(&op, pixel, 1, streaming);
    end_streaming();
}

void layer_norm(const Cpu *cpu, const GroupNormOp *op) {
    const size_t pixels = group_norm_sets(&op->shape), channels = op->shape.shape.c;
    const Forward job = {*op, should_stream(cpu, pixels, channels, op->y == op->x)};
    run_rows(cpu, divide_up(pixels, TOGETHER), TOGETHER * channels, normalise_rows, &job);
}

typedef struct {
    GroupNormBackwardOp op;
    bool streaming;
} Backward;

// Lanes past the last channel have dy = 0, and so add nothing.
INLINE void pixel_gradients(const GroupNormBackwardOp *op, size_t first, const size_t count, float *dgamma,
                            float *dbeta, bool streaming) {
    const size_t channels = op->shape.shape.c;
    const float *x = (const float *)op->x + first * channels, *dy = (const float *)op->dy + first * channels;
    const float *statistics = op->statistics + 2 * first, share = 1 / (float)channels;
    Vec sums[TOGETHER] = {0}, products[TOGETHER] = {0};
    for (size_t c = 0; c < channels; c += LANES) {
        const size_t left = channels - c;
        const Vec gamma = load_or(op->gamma, c, left, 1);
        Vec gamma_sum = load(dgamma + c), beta_sum = load(dbeta + c);
        EACH_PIXEL(i) {
            const Vec u = (load_up_to(x + i * channels + c, left) - statistics[2 * i]) * statistics[2 * i + 1];
            const Vec given = load_up_to(dy + i * channels + c, left), g = given * gamma;
            gamma_sum = multiply_add(given, u, gamma_sum);
            beta_sum += given;
            sums[i] += g;
            products[i] = multiply_add(g, u, products[i]);
        }
        store(dgamma + c, gamma_sum);
        store(dbeta + c, beta_sum);
    }
    if (!op->dx)
        return;
    const size_t ahead = max_size(TOGETHER * channels, AHEAD_FLOATS);
    float *dx = (float *)op->dx + first * channels;
    EACH_PIXEL(i) {
        const float mean = statistics[2 * i], inverse = statistics[2 * i + 1];
        const Vec offset = splat(-sum_of_lanes(sums[i]) * share),
                  tilt = splat(-sum_of_lanes(products[i]) * share * inverse);
        for (size_t c = 0, at = i * channels; c < channels; c += LANES, at += LANES) {
            const size_t left = channels - c;
            __builtin_prefetch(x + at + ahead);
            __builtin_prefetch(dy + at + ahead);
            const Vec centred = multiply_add(load_up_to(dy + at, left), load_or(op->gamma, c, left, 1), offset);
            put_ahead(dx + at, multiply_add(load_up_to(x + at, left) - mean, tilt, centred) * inverse, left, streaming);
        }
    }
}

static void add_gradients(const void *context, const PixelSet *set, Range pixels, float *dgamma, float *dbeta) {
    (void)set;
    const GroupNormBackwardOp op = ((const Backward *)context)->op;
    const bool streaming = ((const Backward *)context)->streaming;
    size_t pixel = pixels.first;
    for (; pixel + TOGETHER <= range_end(pixels); pixel += TOGETHER)
        pixel_gradients(&op, pixel, TOGETHER, dgamma, dbeta, streaming);
    for (; pixel < range_end(pixels); pixel++)
        pixel_gradients(&op, pixel, 1, dgamma, dbeta, streaming);
}

void layer_norm_backward(const Cpu *cpu, const GroupNormBackwardOp *op) {
    const size_t pixels = group_norm_sets(&op->shape), channels = op->shape.shape.c;
    const Backward job = {*op, should_stream(cpu, pixels, channels, op->dx == op->dy)};
    const SetPass pass = {1, pixels, channels, op->scratch, &job, .add = add_gradients};
    set_pass_run(cpu, &pass);
    set_pass_store(&pass, 0, op->dgamma, false, op->accumulate);
    set_pass_store(&pass, 1, op->dbeta, false, op->accumulate);
}
