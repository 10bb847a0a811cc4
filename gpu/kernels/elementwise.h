// Kernels that treat each element alone.
#pragma once

#include "base/random.h"
#include "gpu/kernels/activations.h"

DEVICE_FUNCTION void activate_kernel(const ActivateOp *op, Lanes lanes) {
    EACH_ITEM(size_t, index, op->count, lanes.width)
        store(op->y, index, activation_value(op->activation, load(op->x, index, lanes), lanes), lanes);
}

DEVICE_FUNCTION void activate_backward_kernel(const ActivateBackwardOp *op, Lanes lanes) {
    EACH_ITEM(size_t, index, op->count, lanes.width) {
        const Pack saved = load(op->saved, index, lanes), dy = load(op->dy, index, lanes);
        store(op->dx, index, activation_gradient(op->activation, saved, dy, lanes), lanes);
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

// powf takes about a hundred instructions, so the usual exponents have short ways.
DEVICE_FUNCTION float raise_to(float base, float exponent) {
    const float size = fabsf(exponent);
    if (size != 0.5F && size != 1.0F && size != 2.0F && size != 3.0F)
        return powf(base, exponent);
    const float root = sqrtf(base == -INFINITY ? INFINITY : base);
    const float result = size < 1.0F ? root : base * (size < 2.0F ? 1.0F : base) * (size < 3.0F ? 1.0F : base);
    return exponent < 0.0F ? 1.0F / result : result;
}

DEVICE_FUNCTION void power_kernel(const PowerArguments *a, Lanes lanes) {
    const bool flat_at_zero = a->dy && a->exponent > 0.0F && a->exponent < 1.0F;
    const float exponent = a->dy ? a->exponent - 1.0F : a->exponent;
    EACH_ITEM(size_t, index, a->count, lanes.width) {
        Pack y = a->x ? load(a->x, index, lanes) : pack_of(1.0F);
        const Pack dy = a->dy ? load(a->dy, index, lanes) : pack_of(1.0F);
        EACH_LANE_OF_PACK(i, lanes) {
            const float base = fmaf(y.at[i], a->factor, a->shift);
            if (a->x)
                y.at[i] = flat_at_zero && base == 0.0F ? 0.0F : raise_to(base, exponent);
            if (a->dy)
                y.at[i] = dy.at[i] * (a->exponent * a->factor * y.at[i]);
        }
        store(a->to, index, y, lanes);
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
            x.at[i] =
                random_bits32(key, op->whole_records ? 0 : element + i) >= arguments->threshold ? x.at[i] * gain : 0.0F;
        store(op->y, index, x, lanes);
    }
}
