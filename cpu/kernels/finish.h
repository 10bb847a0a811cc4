// What happens to a convolution's sums on their way from the registers to memory.
#pragma once

#include "cpu/kernels/vector.h"
#include "device/activations.h"

// activation(sum · scale[column] + bias[column] + residual), for an activation that finish_applies. Each pointer may be
// NULL. residual is laid out like the output, and may be the output.
typedef struct {
    const float *scale, *bias, *residual;
    Activation activation;
} Finish;

static inline bool finish_applies(Activation activation) {
    return activation_is_relu_like(activation) || activation.kind == ACTIVATION_RELU6;
}

// The same for the part of the output that starts `offset` floats in, at `column`.
static inline Finish finish_from(const Finish *finish, size_t column, size_t offset) {
    return (Finish){finish->scale ? finish->scale + column : NULL, finish->bias ? finish->bias + column : NULL,
                    finish->residual ? finish->residual + offset : NULL, finish->activation};
}

// Finishes a tile with one test of each member. EACH(statement) runs the statement for each of its vectors, whose
// `sum`, `column`, `offset` and `left` are then given by these expressions.
#define FINISH_TILE(finish, EACH, sum, column, offset, left)                 \
    do {                                                                     \
        if ((finish)->scale)                                                 \
            EACH((sum) *= load_up_to((finish)->scale + (column), left))      \
        if ((finish)->bias)                                                  \
            EACH((sum) += load_up_to((finish)->bias + (column), left))       \
        if ((finish)->residual)                                              \
            EACH((sum) += load_up_to((finish)->residual + (offset), left))   \
        if ((finish)->activation.kind == ACTIVATION_RELU)                    \
            EACH((sum) = at_least(sum, splat(0)))                            \
        else if ((finish)->activation.kind == ACTIVATION_RELU6)              \
            EACH((sum) = at_most(at_least(sum, splat(0)), splat(6)))         \
        else if ((finish)->activation.kind == ACTIVATION_LEAKY_RELU)         \
            EACH((sum) = leaky_relu(sum, splat((finish)->activation.slope))) \
    } while (0)

INLINE Vec finish_vector(const Finish *finish, Vec value, size_t column, size_t offset, size_t left) {
#define ONCE(statement) statement;
    FINISH_TILE(finish, ONCE, value, column, offset, left);
#undef ONCE
    return value;
}
