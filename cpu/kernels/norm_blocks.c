// Each kernel takes a vector of channels of a few pixels at once. That loads the coefficients once for all of them, and
// gives the activations' long chains of instructions something to overlap with.
#include "cpu/kernels/norm_blocks.h"

#include "cpu/kernels/activations.h"
#include "cpu/kernels/streaming.h"

enum { GROUP = 4 };
// So many pixels are summed in float before the sums move to double.
enum { CHUNK_PIXELS = 128 };

// A group's pixels, as offsets in tensors and in the caller's buffers. Those past `count` repeat the last one, which is
// harmless as all loads precede all stores.
typedef struct {
    size_t count, at[GROUP], own[GROUP];
} Group;

INLINE Group group_from(const NormBlock *block, size_t first) {
    Group group = {.count = min_size(GROUP, block->pixels - first)};
    UNROLL for (size_t i = 0; i < GROUP; i++) {
        const size_t pixel = first + min_size(i, group.count - 1);
        group.at[i] = pixel * block->step;
        group.own[i] = pixel * block->own_step;
    }
    return group;
}

// Calls function(block, arguments..., group, c, left) for the `left` channels from c.
#define EACH_GROUP(block, function, ...)                                        \
    for (size_t first = 0; first < (block)->pixels; first += GROUP) {           \
        const Group group = group_from(block, first);                           \
        size_t c = 0;                                                           \
        for (; c + LANES <= (block)->channels; c += LANES)                      \
            function(block, __VA_ARGS__, &group, c, LANES);                     \
        if (c < (block)->channels)                                              \
            function(block, __VA_ARGS__, &group, c, (block)->channels % LANES); \
    }

// Statements see i, and that pixel's place in tensors (`at`) and in the caller's buffers (`own`).
#define EACH_PIXEL(statement)                                        \
    UNROLL for (size_t i = 0; i < GROUP; i++) {                      \
        const size_t at = group->at[i] + c, own = group->own[i] + c; \
        (void)at, (void)own;                                         \
        statement;                                                   \
    }

INLINE Vec coefficient(const NormBlock *block, const float *rows, size_t row, size_t c, size_t left) {
    return load_up_to(rows + row * block->row + c, left);
}

// The backward pass repeats this to find the activation's input, and must round the same way.
INLINE Vec normalise(const NormBlock *block, const float *rows, Vec x, size_t c, size_t left) {
    return multiply_add(x, coefficient(block, rows, NORM_SCALE, c, left),
                        coefficient(block, rows, NORM_SHIFT, c, left));
}

// A vector's signs are half a byte, one or two. A pixel's vectors are stored in their order.
INLINE void store_signs(uint8_t *signs, size_t at, uint32_t bits) {
    signs[at / 8] = (uint8_t)(LANES < 8 && at % 8 ? signs[at / 8] | bits << LANES : bits);
    if (LANES > 8)
        signs[at / 8 + 1] = (uint8_t)(bits >> 8);
}

INLINE uint32_t load_signs(const uint8_t *signs, size_t at) {
    return LANES > 8 ? signs[at / 8] | (uint32_t)signs[at / 8 + 1] << 8 : (uint32_t)signs[at / 8] >> at % 8;
}

SPECIALISED void apply_group(const NormBlock *block, const Normalise *job, const Activation activation,
                             const Group *group, size_t c, size_t left) {
    Vec x[GROUP];
    if (block->ahead)
        EACH_PIXEL(__builtin_prefetch(job->x + at + block->ahead))
    EACH_PIXEL(x[i] = normalise(block, block->coefficients, load_up_to(job->x + at, left), c, left))
    if (job->residual_coefficients)
        EACH_PIXEL(x[i] += normalise(block, job->residual_coefficients, load_ahead(job->residual + at, left), c, left))
    else if (job->residual)
        EACH_PIXEL(x[i] += load_ahead(job->residual + at, left))
    if (activation_is_relu_like(activation) && job->signs)
        EACH_PIXEL(store_signs(job->signs, at, sign_bits(x[i])))
    if (!activation_is_relu_like(activation) && job->preactivation)
        EACH_PIXEL(store_up_to(job->preactivation + at, x[i], left))
    Vec y[GROUP];
    EACH_PIXEL(y[i] = activation_value(activation, x[i]))
    if (!block->ahead && job->slopes)
        EACH_PIXEL(store_up_to(job->slopes + own, activation_gradient_at(activation, x[i], splat(1)), left))
    if (job->streaming)
        EACH_PIXEL(stream(job->y + own, y[i]))
    else
        EACH_PIXEL(store_up_to(job->y + own, y[i], left))
}

// The copies on the stack, here and below, tell the compiler that no store changes them. What a convolution asks for
// has a loop of its own, in which the members that it never uses take no registers.
#define APPLY_FUNCTION(KIND, ...)                                                                    \
    static void apply_##KIND(const NormBlock *shared_block, const Normalise *shared_job) {           \
        NormBlock block = *shared_block;                                                             \
        const Activation activation = {ACTIVATION_##KIND, block.activation.slope};                   \
        if (block.ahead) {                                                                           \
            const Normalise job = *shared_job;                                                       \
            block.own_step = block.step;                                                             \
            EACH_GROUP(&block, apply_group, &job, activation)                                        \
        } else {                                                                                     \
            const Normalise job = {shared_job->x, .y = shared_job->y, .slopes = shared_job->slopes}; \
            EACH_GROUP(&block, apply_group, &job, activation)                                        \
        }                                                                                            \
    }
APPLY_FUNCTION(NONE, )
ACTIVATIONS(APPLY_FUNCTION)

void norm_block_apply(const NormBlock *block, const Normalise *job) {
#define APPLY_ENTRY(KIND, ...) apply_##KIND,
    static void (*const functions[])(const NormBlock *, const Normalise *) = {apply_NONE, ACTIVATIONS(APPLY_ENTRY)};
    functions[block->activation.kind](block, job);
}

NormSums norm_sums_start(ChannelSums sums, size_t part, float *rows) {
    zero_floats(rows, norm_sums_floats(sums.channels));
    return (NormSums){rows, channel_sums_part(sums, part), sums.channels, 0};
}

void norm_sums_advance(NormSums *sums, size_t pixels, bool last) {
    sums->pixels += pixels;
    if (sums->pixels < CHUNK_PIXELS && !last)
        return;
    const size_t channels = sums->channels, row = norm_sums_floats(channels) / 2;
#pragma omp simd
    for (size_t c = 0; c < channels; c++) {
        sums->totals[c] += sums->rows[c];
        sums->totals[channels + c] += sums->rows[row + c];
    }
    zero_floats(sums->rows, 2 * row);
    sums->pixels = 0;
}

void norm_sums_finish(const Cpu *cpu, ChannelSums sums, size_t pixels, const float *coefficients, float *means,
                      float *dgamma, float *dbeta, bool accumulate) {
    const size_t channels = sums.channels;
    channel_sums_gather(cpu, sums);
    for (size_t c = 0; c < channels; c++) {
        const double of_g = sums.all[c],
                     of_gu = sums.all[channels + c] * coefficients[NORM_INVERSE_DEVIATION * channels + c];
        if (dbeta)
            dbeta[c] = (accumulate ? dbeta[c] : 0) + (float)of_g;
        if (dgamma)
            dgamma[c] = (accumulate ? dgamma[c] : 0) + (float)of_gu;
        if (means) {
            means[c] = (float)(of_g / (double)pixels);
            means[channels + c] = (float)(of_gu / (double)pixels);
        }
    }
}

// Gives x - mean, and g.
INLINE void load_gated(const NormBlock *block, const Gate *gate, const Activation activation, Vec centred[GROUP],
                       Vec g[GROUP], const Group *group, size_t c, size_t left) {
    if (block->ahead)
        EACH_PIXEL((__builtin_prefetch(gate->x + at + block->ahead), __builtin_prefetch(gate->dy + at + block->ahead)))
    Vec x[GROUP];
    EACH_PIXEL(x[i] = load_up_to(gate->x + at, left))
    EACH_PIXEL(g[i] = load_up_to(gate->dy + at, left))
    if (gate->slopes) {
        EACH_PIXEL(g[i] *= load_up_to(gate->slopes + own, left))
    } else if (activation.kind == ACTIVATION_NONE) {
        // g is dy.
    } else if (activation_is_relu_like(activation) && gate->signs) {
        EACH_PIXEL(g[i] = if_bit(load_signs(gate->signs, at), g[i], g[i] * activation_slope(activation)))
    } else {
        Vec saved[GROUP];
        if (gate->saved) {
            EACH_PIXEL(saved[i] = load_up_to(gate->saved + at, left))
        } else {
            EACH_PIXEL(saved[i] = normalise(block, block->coefficients, x[i], c, left))
            if (activation_need(activation) == NEEDS_OUTPUT)
                EACH_PIXEL(saved[i] = activation_value(activation, saved[i]))
        }
        EACH_PIXEL(g[i] = activation_gradient(activation, saved[i], g[i]))
    }
    EACH_PIXEL(centred[i] = x[i] - coefficient(block, block->coefficients, NORM_MEAN, c, left))
}

typedef struct {
    Gate gate;
    float *sums, *products, *g;
} Summing;

SPECIALISED void sum_group(const NormBlock *block, const Summing *job, const Activation activation, const Group *group,
                           size_t c, size_t left) {
    Vec centred[GROUP], g[GROUP], sum = load(job->sums + c), product = load(job->products + c);
    load_gated(block, &job->gate, activation, centred, g, group, c, left);
    EACH_PIXEL(if (i < group->count)(sum += g[i], product = multiply_add(g[i], centred[i], product)))
    store(job->sums + c, sum);
    store(job->products + c, product);
    if (job->g)
        EACH_PIXEL(store_up_to(job->g + at, g[i], left))
}

static void sum_with_slopes(const NormBlock *shared_block, const Summing *shared_job) {
    NormBlock block = *shared_block;
    Summing job = *shared_job;
    block.ahead = 0;
    job.gate.dy = job.g;
    if (job.gate.slopes && job.g)
        EACH_GROUP(&block, sum_group, &job, (Activation){0})
}

#define SUM_FUNCTION(KIND, ...)                                                                      \
    static void sum_##KIND(const NormBlock *shared_block, const Summing *shared_job) {               \
        const NormBlock block = *shared_block;                                                       \
        Summing job = *shared_job;                                                                   \
        job.gate.slopes = NULL;                                                                      \
        EACH_GROUP(&block, sum_group, &job, (Activation){ACTIVATION_##KIND, block.activation.slope}) \
    }
SUM_FUNCTION(NONE, )
ACTIVATIONS(SUM_FUNCTION)

// NOLINTNEXTLINE(readability-non-const-parameter): the job writes g
void norm_block_sum(const NormBlock *block, const Gate *gate, const NormSums *sums, size_t first_channel, float *g) {
#define SUM_ENTRY(KIND, ...) sum_##KIND,
    static void (*const functions[])(const NormBlock *, const Summing *) = {sum_NONE, ACTIVATIONS(SUM_ENTRY)};
    float *first = sums->rows + first_channel;
    (gate->slopes ? sum_with_slopes : functions[block->activation.kind])(
        block, &(Summing){*gate, first, first + norm_sums_floats(sums->channels) / 2, g});
}

// dx = scale · (g - mean(g) - (x - mean) · inverse deviation · mean(g·u))
SPECIALISED void gradient_group(const NormBlock *block, const Gate *gate, const Activation activation,
                                const float *means, float *dx, const Group *group, size_t c, size_t left) {
    Vec centred[GROUP], g[GROUP];
    load_gated(block, gate, activation, centred, g, group, c, left);
    const Vec offset = coefficient(block, means, 0, c, left),
              scale = coefficient(block, block->coefficients, NORM_SCALE, c, left);
    const Vec tilt = coefficient(block, means, 1, c, left) *
                     coefficient(block, block->coefficients, NORM_INVERSE_DEVIATION, c, left);
    EACH_PIXEL(store_up_to(dx + own, multiply_add(-centred[i], tilt, g[i] - offset) * scale, left))
}

void norm_block_gradient(const NormBlock *block, const Gate *gate, const float *means, float *dx) {
    const NormBlock own_block = *block;
    const Gate own_gate = {gate->x, gate->dy, gate->saved, gate->signs, NULL};
    // The first two branches differ once compiled: each knows whether it prefetches.
    if (!own_block.ahead) {
        EACH_GROUP(&own_block, gradient_group, &own_gate, (Activation){0}, means, dx)
    } else if (block->activation.kind == ACTIVATION_NONE) {
        EACH_GROUP(&own_block, gradient_group, &own_gate, (Activation){0}, means, dx)
    } else {
        const Activation leaky = {ACTIVATION_LEAKY_RELU, activation_slope(block->activation)};
        EACH_GROUP(&own_block, gradient_group, &own_gate, leaky, means, dx)
    }
}
