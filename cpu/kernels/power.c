// Powers. Small whole exponents and roots have short ways; the others go through the logarithm.
#include "cpu/kernels/operations.h"
#include "cpu/kernels/streaming.h"
#include "cpu/kernels/vector_math.h"

#include <float.h>

enum { MOST_FACTORS = 8 };

typedef struct {
    float value;
    int factors;   // the value's magnitude, if that is a whole number up to MOST_FACTORS; else -1
    float of_zero; // 0 to this power
} Exponent;

static Exponent exponent_of(float value) {
    const bool whole = fabsf(value) <= MOST_FACTORS && value == truncf(value);
    return (Exponent){value, whole ? (int)fabsf(value) : -1, powf(0, value)};
}

// The lanes for which the logarithm would lose digits, or has no answer, are left to powf.
static Vec raise_by_logarithm(Vec base, Exponent exponent) {
    const Vec product = logarithm(base) * exponent.value;
    const IntVec zero = base == 0, settled = zero | ((base >= FLT_MIN) & (base <= FLT_MAX) & (magnitude(product) < 20));
    Vec result = choose(zero, splat(exponent.of_zero), exponential(product));
    for (uint32_t rest = sign_bits(choose(settled, splat(0), splat(1))); rest; rest &= rest - 1)
        result[__builtin_ctz(rest)] = powf(base[__builtin_ctz(rest)], exponent.value);
    return result;
}

INLINE Vec raise_to(Vec base, Exponent exponent) {
    if (exponent.factors < 0 && fabsf(exponent.value) != 0.5F)
        return raise_by_logarithm(base, exponent);
    Vec result = splat(1);
    if (exponent.factors < 0) // powf gives both infinities one root
        result = square_root(if_above(splat(-FLT_MAX), base, -base, base));
    for (int i = 0; i < exponent.factors; i++)
        result *= base;
    return exponent.value < 0 ? 1 / result : result;
}

static void power_rows(const void *context, Range vectors, size_t thread) {
    (void)thread;
    const PowerOp op = *(const PowerOp *)context;
    const Exponent exponent = exponent_of(op.exponent);
    for (size_t i = vectors.first * LANES; i < range_end(vectors) * LANES; i += LANES) {
        const size_t left = op.count - i;
        const Vec base = multiply_add(load_ahead((const float *)op.x + i, left), splat(op.factor), splat(op.shift));
        put_ahead((float *)op.y + i, raise_to(base, exponent), left, false);
    }
}

void power(Device *device, const PowerOp *op) {
    run_rows(cpu_of(device), divide_up(op->count, LANES), LANES, power_rows, op);
}

static void power_backward_rows(const void *context, Range vectors, size_t thread) {
    (void)thread;
    const PowerBackwardOp op = *(const PowerBackwardOp *)context;
    const Exponent lowered = exponent_of(op.exponent - 1);
    const bool linear = op.exponent == 0 || op.exponent == 1, root = op.exponent > 0 && op.exponent < 1;
    for (size_t i = vectors.first * LANES; i < range_end(vectors) * LANES; i += LANES) {
        const size_t left = op.count - i;
        Vec slope = splat(op.exponent * op.factor);
        if (!linear) {
            const Vec base = multiply_add(load_ahead((const float *)op.x + i, left), splat(op.factor), splat(op.shift));
            slope *= raise_to(base, lowered);
            slope = root ? choose(base == 0, splat(0), slope) : slope;
        }
        put_ahead((float *)op.dx + i, load_ahead((const float *)op.dy + i, left) * slope, left, false);
    }
}

void power_backward(Device *device, const PowerBackwardOp *op) {
    run_rows(cpu_of(device), divide_up(op->count, LANES), LANES, power_backward_rows, op);
}
