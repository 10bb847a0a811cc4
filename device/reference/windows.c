// Pooling and local response normalisation: each output comes from a window of the input.
#include "device/reference/places.h"
#include "device/reference/reference.h"

#include <math.h>

// Where tap ky · kernel.w + kx of an output's window lies.
static Place pool_tap(const PoolShape *s, Place out, size_t tap) {
    return (Place){out.n, out.y * s->stride.h + tap / s->kernel.w - s->pad.h,
                   out.x * s->stride.w + tap % s->kernel.w - s->pad.w, out.c};
}

// Along one axis, for the window from `start` of the padded image.
static size_t counted_taps(const PoolShape *s, size_t start, size_t kernel, size_t pad, size_t size, size_t pad_end) {
    const size_t first = s->skips_padding ? pad : 0, end = pad + size + (s->skips_padding ? 0 : pad_end);
    return min_size(start + kernel, end) - max_size(start, first);
}

static double pool_divisor(const PoolShape *s, Place out) {
    return (double)(counted_taps(s, out.y * s->stride.h, s->kernel.h, s->pad.h, s->in.h, s->pad_end.h) *
                    counted_taps(s, out.x * s->stride.w, s->kernel.w, s->pad.w, s->in.w, s->pad_end.w));
}

void reference_pool(Device *device, const PoolOp *op) {
    (void)device;
    const PoolShape *s = &op->shape;
    const float *x = op->x;
    float *y = op->y;
    const bool activates_last = activation_is_relu_like(op->activation);
    for (size_t i = 0; i < s->batch * shape_size(s->out); i++) {
        const Place out = place_of(s->out, i);
        double sum = 0;
        float best = 0;
        size_t winner = SIZE_MAX;
        for (size_t tap = 0; tap < s->kernel.h * s->kernel.w; tap++) {
            const Place in = pool_tap(s, out, tap);
            if (!is_inside(s->in, in))
                continue;
            float value =
                fmaf(x[index_of(s->in, in)], op->scale ? op->scale[in.c] : 1, op->shift ? op->shift[in.c] : 0);
            value = activates_last ? value : (float)reference_activation(op->activation, value);
            sum += value;
            if (winner == SIZE_MAX || value > best || (isnan(value) && !isnan(best))) {
                best = value;
                winner = tap;
            }
        }
        best = activates_last ? (float)reference_activation(op->activation, best) : best;
        y[i] = s->average ? (float)(sum / pool_divisor(s, out)) : best;
        if (op->winners)
            op->winners[i] = op->activation.kind != ACTIVATION_RELU || best > 0 ? (uint16_t)winner : POOL_NO_WINNER;
    }
}

// The sum over the windows that hold this input.
static double pool_gradient(const PoolBackwardOp *op, Place in) {
    const PoolShape *s = &op->shape;
    const float *dy = op->dy;
    double sum = 0;
    for (size_t oy = 0; oy < s->out.h; oy++) {
        const size_t ky = in.y + s->pad.h - oy * s->stride.h;
        for (size_t ox = 0; ky < s->kernel.h && ox < s->out.w; ox++) {
            const size_t kx = in.x + s->pad.w - ox * s->stride.w;
            if (kx >= s->kernel.w)
                continue;
            const Place out = {in.n, oy, ox, in.c};
            const size_t i = index_of(s->out, out);
            if (s->average)
                sum += dy[i] / pool_divisor(s, out);
            else if (op->winners[i] == ky * s->kernel.w + kx)
                sum += dy[i];
        }
    }
    return sum;
}

void reference_pool_backward(Device *device, const PoolBackwardOp *op) {
    (void)device;
    float *dx = op->dx;
    const size_t channels = op->shape.in.c, count = op->shape.batch * shape_size(op->shape.in);
    for (size_t i = 0; i < count; i++)
        dx[i] = (float)pool_gradient(op, place_of(op->shape.in, i));
    for (size_t c = 0; op->dbias && c < channels; c++) {
        double sum = op->accumulate ? op->dbias[c] : 0;
        for (size_t i = c; i < count; i += channels)
            sum += dx[i];
        op->dbias[c] = (float)sum;
    }
}

static size_t lrn_taps(const LrnShape *s) {
    return s->within ? s->size * s->size : s->size;
}

static Place lrn_tap(const LrnShape *s, Place centre, size_t tap) {
    const size_t half = s->size / 2;
    if (s->within)
        return (Place){centre.n, centre.y + tap / s->size - half, centre.x + tap % s->size - half, centre.c};
    return (Place){centre.n, centre.y, centre.x, centre.c + tap - half};
}

// k + alpha / m · Σ x²
static double lrn_base(const LrnShape *s, const float *x, Place centre) {
    double sum = 0;
    for (size_t tap = 0; tap < lrn_taps(s); tap++) {
        const Place place = lrn_tap(s, centre, tap);
        const double value = is_inside(s->shape, place) ? x[index_of(s->shape, place)] : 0;
        sum += value * value;
    }
    return s->k + s->alpha * sum / (double)lrn_taps(s);
}

void reference_lrn(Device *device, const LrnOp *op) {
    (void)device;
    const LrnShape *s = &op->shape;
    const float *x = op->x;
    float *y = op->y;
    for (size_t i = 0; i < s->batch * shape_size(s->shape); i++)
        y[i] = (float)(x[i] * pow(lrn_base(s, x, place_of(s->shape, i)), -s->beta));
}

// dx[i] = dy[i] · base[i]^-beta - 2 · alpha · beta / m · x[i] · Σ dy[j] · x[j] · base[j]^(-beta - 1), j in i's window.
void reference_lrn_backward(Device *device, const LrnBackwardOp *op) {
    (void)device;
    const LrnShape *s = &op->shape;
    const float *x = op->x, *dy = op->dy;
    float *dx = op->dx;
    for (size_t i = 0; i < s->batch * shape_size(s->shape); i++) {
        const Place centre = place_of(s->shape, i);
        double sum = 0;
        for (size_t tap = 0; tap < lrn_taps(s); tap++) {
            const Place place = lrn_tap(s, centre, tap);
            const size_t j = index_of(s->shape, place);
            if (is_inside(s->shape, place))
                sum += (double)dy[j] * x[j] * pow(lrn_base(s, x, place), -1.0 - s->beta);
        }
        dx[i] = (float)(dy[i] * pow(lrn_base(s, x, centre), -s->beta) -
                        2.0 * s->alpha * s->beta / (double)lrn_taps(s) * x[i] * sum);
    }
}
