// Kernels that treat each element alone.
#pragma once

#include "base/random.h"
#include "gpu/kernels/packs.h"

#define INVERSE_ROOT_2 0.707106781F
#define INVERSE_ROOT_2_PI 0.398942280F

// Φ(x)
DEVICE_FUNCTION float normal_share(float x) {
    return 0.5F * (1.0F + erff(x * INVERSE_ROOT_2));
}

DEVICE_FUNCTION float smooth_activation(ActivationKind kind, float x) {
    if (kind == ACTIVATION_TANH)
        return tanhf(x);
    if (kind == ACTIVATION_GELU)
        return x * normal_share(x);
    return (kind == ACTIVATION_SILU ? x : 1.0F) * sigmoid(x);
}

DEVICE_FUNCTION float smooth_derivative(ActivationKind kind, float saved) {
    if (kind == ACTIVATION_TANH)
        return 1.0F - saved * saved;
    if (kind == ACTIVATION_SIGMOID)
        return saved * (1.0F - saved);
    if (kind == ACTIVATION_GELU)
        return normal_share(saved) + saved * INVERSE_ROOT_2_PI * expf(-0.5F * saved * saved);
    const float gate = sigmoid(saved);
    return gate * (1.0F + saved * (1.0F - gate));
}

DEVICE_FUNCTION void activate_kernel(const ActivateOp *op, Lanes lanes) {
    const float slope = activation_slope(op->activation);
    EACH_ITEM(size_t, index, op->count, lanes.width) {
        Pack x = load(op->x, index, lanes);
        if (activation_is_piecewise_linear(op->activation))
            EACH_LANE(i, lanes)
                x.at[i] = rectify(x.at[i], slope);
        else
            EACH_LANE(i, lanes)
                x.at[i] = smooth_activation(op->activation.kind, x.at[i]);
        store(op->y, index, x, lanes);
    }
}

DEVICE_FUNCTION void activate_backward_kernel(const ActivateBackwardOp *op, Lanes lanes) {
    const float slope = activation_slope(op->activation);
    EACH_ITEM(size_t, index, op->count, lanes.width) {
        const Pack saved = load(op->saved, index, lanes);
        Pack dy = load(op->dy, index, lanes);
        if (activation_is_piecewise_linear(op->activation))
            EACH_LANE(i, lanes)
                dy.at[i] *= saved.at[i] > 0.0F ? 1.0F : slope;
        else
            EACH_LANE(i, lanes)
                dy.at[i] *= smooth_derivative(op->activation.kind, saved.at[i]);
        store(op->dx, index, dy, lanes);
    }
}

DEVICE_FUNCTION void add_kernel(const AddOp *op, Lanes lanes) {
    EACH_ITEM(size_t, index, op->count, lanes.width) {
        Pack a = load(op->a, index, lanes);
        const Pack b = load(op->b, index, lanes);
        EACH_LANE(i, lanes)
            a.at[i] += b.at[i];
        store(op->y, index, a, lanes);
    }
}

DEVICE_FUNCTION void dropout_kernel(const DropoutArguments *arguments, Lanes lanes) {
    const DropoutOp *op = &arguments->op;
    const uint64_t step_key = random_bits(op->key, op->state->step);
    const uint64_t first = op->state->first_position + op->first;
    const float gain = 1.0F / (1.0F - op->rate);
    EACH_ITEM(uint32_t, index, (uint32_t)(op->batch * op->size), lanes.width) {
        Pack x = load(op->x, index, lanes);
        uint32_t record = index;
        const uint32_t element = split_off(&record, arguments->size);
        const uint64_t key = random_bits(step_key, first + record);
        EACH_LANE(i, lanes)
            x.at[i] = random_bits32(key, element + i) >= arguments->threshold ? x.at[i] * gain : 0.0F;
        store(op->y, index, x, lanes);
    }
}
