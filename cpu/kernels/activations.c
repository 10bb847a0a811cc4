#include "cpu/kernels/activations.h"

// These functions are long chains of dependent instructions, so the loops work on several vectors at once.
enum { CHAINS = 4 };

INLINE void prefetch_step(const float *first) {
    UNROLL for (size_t i = 0; i < CHAINS * LANES; i += LINE_FLOATS) __builtin_prefetch(first + i);
}

INLINE void forward(const Activation activation, const float *x, float *y, size_t count, bool streaming,
                    const float *next) {
    size_t i = 0;
    for (; i + CHAINS * LANES <= count; i += CHAINS * LANES) {
        prefetch_step(next + i);
        Vec values[CHAINS];
        UNROLL for (size_t k = 0; k < CHAINS; k++) values[k] = activation_value(activation, load(x + i + k * LANES));
        if (streaming) {
            UNROLL for (size_t k = 0; k < CHAINS; k++) stream(y + i + k * LANES, values[k]);
        } else {
            UNROLL for (size_t k = 0; k < CHAINS; k++) store(y + i + k * LANES, values[k]);
        }
    }
    for (; i < count; i += LANES)
        store_up_to(y + i, activation_value(activation, load_up_to(x + i, count - i)), count - i);
}

INLINE void backward(const Activation activation, const float *saved, const float *dy, float *dx, size_t count,
                     const float *next) {
    size_t i = 0;
    for (; i + CHAINS * LANES <= count; i += CHAINS * LANES) {
        prefetch_step(next + i);
        Vec values[CHAINS];
        UNROLL for (size_t k = 0; k < CHAINS; k++) values[k] =
            activation_gradient(activation, load(saved + i + k * LANES), load(dy + i + k * LANES));
        UNROLL for (size_t k = 0; k < CHAINS; k++) store(dx + i + k * LANES, values[k]);
    }
    for (; i < count; i += LANES) {
        const size_t left = count - i;
        store_up_to(dx + i, activation_gradient(activation, load_up_to(saved + i, left), load_up_to(dy + i, left)),
                    left);
    }
}

void activate_floats(Activation activation, const float *x, float *y, size_t count, bool streaming, const float *next) {
#define FORWARD_CASE(KIND, ...)               \
    if (activation.kind == ACTIVATION_##KIND) \
        forward((Activation){ACTIVATION_##KIND, activation.slope}, x, y, count, streaming, next);
    FORWARD_CASE(NONE, )
    ACTIVATIONS(FORWARD_CASE)
}

void activate_floats_backward(Activation activation, const float *saved, const float *dy, float *dx, size_t count,
                              const float *next) {
#define BACKWARD_CASE(KIND, ...)              \
    if (activation.kind == ACTIVATION_##KIND) \
        backward((Activation){ACTIVATION_##KIND, activation.slope}, saved, dy, dx, count, next);
    BACKWARD_CASE(NONE, )
    ACTIVATIONS(BACKWARD_CASE)
}
