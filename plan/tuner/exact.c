#include "plan/tuner/exact.h"

#include <math.h>

typedef struct {
    double terms, squares;
} Sums;

static void add_term(Sums *sums, const float *a, size_t a_index, const float *b, size_t b_index) {
    const double term = (double)a[a_index % INPUT_PERIOD] * b[b_index % INPUT_PERIOD];
    sums->terms += term;
    sums->squares += term * term;
}

// The pixel of a record that an output's tap meets; SIZE_MAX in the padding.
static size_t input_pixel(const ConvShape *s, Pair output, Pair tap) {
    const size_t row = output.h * s->stride.h + tap.h * s->dilation.h - s->pad.h;
    const size_t column = output.w * s->stride.w + tap.w * s->dilation.w - s->pad.w;
    return row < s->in.h && column < s->in.w ? row * s->in.w + column : SIZE_MAX; // places below 0 wrap round
}

static Pair place_of(size_t pixel, size_t width) {
    return (Pair){pixel / width, pixel % width};
}

static Sums output(const ConvShape *s, const PeriodicTensors *t, size_t index) {
    const size_t channels = s->in.c / s->groups, taps = s->kernel.h * s->kernel.w, filter = index % s->out.c;
    const size_t first = index / shape_size(s->out) * shape_size(s->in) + filter / (s->out.c / s->groups) * channels;
    const Pair place = place_of(index % shape_size(s->out) / s->out.c, s->out.w);
    Sums sums = {0};
    for (size_t tap = 0; tap < taps; tap++) {
        const size_t pixel = input_pixel(s, place, place_of(tap, s->kernel.w));
        for (size_t c = 0; pixel != SIZE_MAX && c < channels; c++)
            add_term(&sums, t->x, first + pixel * s->in.c + c, t->weights, (filter * taps + tap) * channels + c);
    }
    return sums;
}

static Sums data_gradient(const ConvShape *s, const PeriodicTensors *t, size_t index) {
    const size_t channels = s->in.c / s->groups, filters = s->out.c / s->groups, taps = s->kernel.h * s->kernel.w;
    const size_t channel = index % s->in.c, first_filter = channel / channels * filters;
    const size_t pixel = index % shape_size(s->in) / s->in.c, record = index / shape_size(s->in);
    Sums sums = {0};
    for (size_t tap = 0; tap < taps; tap++) {
        const Pair in = place_of(pixel, s->in.w), offset = place_of(tap, s->kernel.w);
        const Pair out = {(in.h + s->pad.h - offset.h * s->dilation.h) / s->stride.h,
                          (in.w + s->pad.w - offset.w * s->dilation.w) / s->stride.w};
        if (out.h >= s->out.h || out.w >= s->out.w || input_pixel(s, out, offset) != pixel)
            continue;
        const size_t first = record * shape_size(s->out) + (out.h * s->out.w + out.w) * s->out.c;
        for (size_t k = first_filter; k < first_filter + filters; k++)
            add_term(&sums, t->y, first + k, t->weights, (k * taps + tap) * channels + channel % channels);
    }
    return sums;
}

static Sums weight_gradient(const ConvShape *s, const PeriodicTensors *t, size_t index) {
    const size_t channels = s->in.c / s->groups, taps = s->kernel.h * s->kernel.w, filter = index / channels / taps;
    const size_t channel = filter / (s->out.c / s->groups) * channels + index % channels;
    const Pair tap = place_of(index / channels % taps, s->kernel.w);
    Sums sums = {0};
    for (size_t out = 0; out < shape_pixels(s->out); out++) {
        const size_t pixel = input_pixel(s, place_of(out, s->out.w), tap);
        for (size_t n = 0; pixel != SIZE_MAX && n < s->batch; n++)
            add_term(&sums, t->x, n * shape_size(s->in) + pixel * s->in.c + channel, t->y,
                     n * shape_size(s->out) + out * s->out.c + filter);
    }
    return sums;
}

ExactValue exact_value(const ConvShape *shape, ConvPass pass, const PeriodicTensors *tensors, size_t index) {
    const Sums sums = pass == PASS_FORWARD         ? output(shape, tensors, index)
                      : pass == PASS_DATA_GRADIENT ? data_gradient(shape, tensors, index)
                                                   : weight_gradient(shape, tensors, index);
    return (ExactValue){sums.terms, sqrt(sums.squares)};
}
