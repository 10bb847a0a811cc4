// Kernels over the parameter block: the optimisers, the gradient's norm and the average of the weights.
#pragma once

#include "gpu/kernels/packs.h"

// The last segment that starts at or before `index`, or the first.
DEVICE_FUNCTION Segment segment_near(const UpdateOp *op, size_t index) {
    uint32_t low = 0;
    for (uint32_t high = (uint32_t)op->segment_count; high - low > 1;) {
        const uint32_t middle = (low + high) / 2;
        if (op->segments[middle].offset <= index)
            low = middle;
        else
            high = middle;
    }
    return op->segments[low];
}

typedef struct {
    float rate, decay, momentum, epsilon, correction1, correction2;
} Rates;

// Each returns what to take from the weight; g already holds the weight decay.
DEVICE_FUNCTION float sgd_step(const UpdateOp *op, const Rates *r, float g, float *a) {
    const bool caffe = op->rule == UPDATE_SGD_CAFFE;
    g *= caffe ? r->rate : 1.0F;
    *a = r->momentum * *a + g;
    return (caffe ? 1.0F : r->rate) * (op->nesterov ? g + r->momentum * *a : *a);
}

DEVICE_FUNCTION float adaptive_step(const UpdateOp *op, const Rates *r, float g, float *a, float *b) {
    *b = op->beta2 * *b + (1.0F - op->beta2) * g * g;
    const bool rmsprop = op->rule == UPDATE_RMSPROP;
    const float inverse = 1.0F / (sqrtf((rmsprop ? 1.0F : r->correction2) * *b) + r->epsilon);
    *a = r->momentum * *a + g * (rmsprop ? inverse : 1.0F - r->momentum);
    return r->rate * *a * (rmsprop ? 1.0F : r->correction1 * inverse);
}

DEVICE_FUNCTION Pack update_pack(const UpdateOp *op, const Rates *r, float clip, size_t index) {
    const Lanes lanes = lanes_of(false, PACK);
    const bool decoupled = op->rule == UPDATE_ADAMW;
    Pack g = load(op->gradients, index, lanes);
    Pack w = load(op->weights, index, lanes);
    Pack a = load(op->a, index, lanes);
    EACH_LANE(i, lanes) {
        g.at[i] = g.at[i] * clip + (decoupled ? 0.0F : r->decay * w.at[i]);
        w.at[i] *= decoupled ? 1.0F - r->rate * r->decay : 1.0F;
    }
    if (op->rule == UPDATE_SGD || op->rule == UPDATE_SGD_CAFFE) {
        EACH_LANE(i, lanes)
            w.at[i] -= sgd_step(op, r, g.at[i], &a.at[i]);
    } else {
        Pack b = load(op->b, index, lanes);
        EACH_LANE(i, lanes)
            w.at[i] -= adaptive_step(op, r, g.at[i], &a.at[i], &b.at[i]);
        store(op->b, index, b, lanes);
    }
    store(op->a, index, a, lanes);
    store(op->weights, index, w, lanes);
    return w;
}

DEVICE_FUNCTION void update_kernel(const UpdateArguments *arguments) {
    const UpdateOp *op = &arguments->op;
    const StepState *state = op->state;
    const float learning_rate = state->learning_rate;
    const float clip = op->squared_norm ? fminf(1.0F, op->clip_norm / (sqrtf(*op->squared_norm) + 1e-6F)) : 1.0F;
    Rates rates = {0.0F, 0.0F, state->momentum, state->epsilon, state->correction1, state->correction2};
    EACH_ITEM(size_t, index, op->count, PACK) {
        const Segment segment = segment_near(op, index);
        rates.rate = learning_rate * segment.lr_mult;
        rates.decay = op->weight_decay * segment.decay_mult;
        if (index - segment.offset >= segment.count)
            continue;
        const Pack weights = update_pack(op, &rates, clip, index);
        if (op->narrow_weights)
            store(op->narrow_weights, index, weights, lanes_of(arguments->bf16, PACK));
    }
}

DEVICE_FUNCTION void squares_kernel(const SquaresArguments *a) {
    const Lanes lanes = lanes_of(false, PACK);
    double sum = 0.0;
    EACH_ITEM(size_t, index, a->op.count, PACK) {
        const Pack x = load(a->op.x, index, lanes);
        float squares = 0.0F;
        EACH_LANE(i, lanes)
            squares += x.at[i] * x.at[i];
        sum += squares;
    }
    sum = team_reduce(sum, REDUCE_SUM, BLOCK_THREADS);
    if (thread_index() == 0)
        a->partials[block_index()] = sum;
}

// One block.
DEVICE_FUNCTION void finish_squares_kernel(const SquaresArguments *a) {
    double sum = 0.0;
    EACH_ITEM(uint32_t, block, a->blocks, 1)
        sum += a->partials[block];
    sum = team_reduce(sum, REDUCE_SUM, BLOCK_THREADS);
    if (thread_index() == 0)
        *a->op.result = (float)sum;
}

DEVICE_FUNCTION void blend_kernel(const BlendOp *op) {
    const Lanes lanes = lanes_of(false, PACK);
    const float share = op->state->average_weight;
    if (share == 0.0F)
        return;
    EACH_ITEM(size_t, index, op->count, PACK) {
        const Pack weights = load(op->weights, index, lanes);
        Pack average = load(op->average, index, lanes);
        EACH_LANE(i, lanes)
            average.at[i] = (1.0F - share) * average.at[i] + share * weights.at[i];
        store(op->average, index, average, lanes);
    }
}
