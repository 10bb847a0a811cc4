// Local response normalisation. With s = k + alpha / m · Σ x² and ratio = dy · x · s^(-beta-1):
//   y = x · s^-beta,  dx = dy · s^-beta - 2 · beta · alpha / m · x · Σ ratio.
#pragma once

#include "gpu/kernels/packs.h"

// The sum of a tensor, or of its squares, over the window of the pack at `index`. Across channels the width must be 1.
DEVICE_FUNCTION Pack window_sum(const LrnArguments *a, const void *tensor, uint32_t index, bool squares, Lanes lanes) {
    const Shape shape = a->shape.shape;
    const Place place = place_of(index, &a->extent);
    const uint32_t half = (uint32_t)a->shape.size / 2;
    const bool within = a->shape.within;
    // The window is rows of a run: along x within a channel, otherwise along the channels.
    const uint32_t reach_y = within ? half : 0;
    const uint32_t centre = within ? place.x : place.c;
    const uint32_t end = lesser(centre + half + 1, (uint32_t)(within ? shape.w : shape.c));
    Pack sum = pack_of(0.0F);
    for (uint32_t y = excess(place.y, reach_y); y < lesser(place.y + reach_y + 1, (uint32_t)shape.h); y++)
        for (uint32_t at = excess(centre, half); at < end; at++) {
            const uint32_t source = index_in(shape, place.n, y, within ? at : place.x, within ? place.c : at);
            const Pack value = load(tensor, source, lanes);
            EACH_LANE(i, lanes)
                sum.at[i] += value.at[i] * (squares ? value.at[i] : 1.0F);
        }
    return sum;
}

DEVICE_FUNCTION float lrn_power(const LrnArguments *a, float squares, float exponent) {
    return fast_power(a->shape.k + a->factor * squares, exponent);
}

// Writes y or, given dy, the ratios.
DEVICE_FUNCTION void lrn_kernel(const LrnArguments *a, Lanes lanes) {
    const float exponent = a->dy ? -a->shape.beta - 1.0F : -a->shape.beta;
    EACH_ITEM(uint32_t, index, a->extent.count, lanes.width) {
        const Pack squares = window_sum(a, a->x, index, true, lanes);
        const Pack dy = a->dy ? load(a->dy, index, lanes) : pack_of(1.0F);
        Pack x = load(a->x, index, lanes);
        EACH_LANE(i, lanes)
            x.at[i] *= dy.at[i] * lrn_power(a, squares.at[i], exponent);
        if (a->dy)
            store(a->ratios, index, x, lanes_of(false, lanes.width));
        else
            store(a->to, index, x, lanes);
    }
}

DEVICE_FUNCTION void lrn_backward_kernel(const LrnArguments *a, Lanes lanes) {
    const float gain = 2.0F * a->shape.beta * a->factor;
    EACH_ITEM(uint32_t, index, a->extent.count, lanes.width) {
        const Pack squares = window_sum(a, a->x, index, true, lanes);
        const Pack ratios = window_sum(a, a->ratios, index, false, lanes_of(false, lanes.width));
        const Pack x = load(a->x, index, lanes);
        Pack dy = load(a->dy, index, lanes);
        EACH_LANE(i, lanes)
            dy.at[i] = dy.at[i] * lrn_power(a, squares.at[i], -a->shape.beta) - gain * x.at[i] * ratios.at[i];
        store(a->to, index, dy, lanes);
    }
}

// The "near" kernels serve small windows across channels in one pass, from registers.
enum { NEAR_REACH = LRN_NEAR_SIZE / 2, NEAR_MARGIN = 2 * NEAR_REACH };

// A pack at [NEAR_MARGIN, NEAR_MARGIN + width), with the channels on both sides of it.
typedef struct {
    float at[PACK + 2 * NEAR_MARGIN];
} Neighbourhood;

DEVICE_FUNCTION Neighbourhood load_neighbourhood(const LrnArguments *a, const void *tensor, uint32_t index,
                                                 Lanes lanes) {
    uint32_t pixel = index;
    const uint32_t channel = split_off(&pixel, a->extent.c);
    const int width = (int)lanes.width;
    const int packs = (NEAR_MARGIN + width - 1) / width;
    Neighbourhood near = {{0}};
    UNROLL
    for (int offset = -packs * width; offset <= packs * width; offset += width) {
        const bool inside = channel + (uint32_t)offset < a->extent.c.value;
        const Pack values = inside ? load(tensor, index + (uint32_t)offset, lanes) : pack_of(0.0F);
        EACH_LANE(i, lanes) {
            const int slot = NEAR_MARGIN + offset + (int)i;
            if (slot >= 0 && slot < width + 2 * NEAR_MARGIN)
                near.at[slot] = values.at[i];
        }
    }
    return near;
}

DEVICE_FUNCTION float near_sum(const LrnArguments *a, const Neighbourhood *near, uint32_t centre, bool squares) {
    float sum = 0.0F;
    UNROLL
    for (uint32_t i = 0; i < LRN_NEAR_SIZE; i++) {
        const float value = near->at[centre + i - NEAR_REACH];
        if (excess(i, NEAR_REACH) + excess(NEAR_REACH, i) <= (uint32_t)a->shape.size / 2)
            sum += value * (squares ? value : 1.0F);
    }
    return sum;
}

DEVICE_FUNCTION void lrn_near_kernel(const LrnArguments *a, Lanes lanes) {
    EACH_ITEM(uint32_t, index, a->extent.count, lanes.width) {
        const Neighbourhood x = load_neighbourhood(a, a->x, index, lanes);
        Pack y = pack_of(0.0F);
        EACH_LANE(i, lanes)
            y.at[i] = x.at[NEAR_MARGIN + i] * lrn_power(a, near_sum(a, &x, NEAR_MARGIN + i, true), -a->shape.beta);
        store(a->to, index, y, lanes);
    }
}

DEVICE_FUNCTION void lrn_near_backward_kernel(const LrnArguments *a, Lanes lanes) {
    const float gain = 2.0F * a->shape.beta * a->factor;
    EACH_ITEM(uint32_t, index, a->extent.count, lanes.width) {
        const Neighbourhood x = load_neighbourhood(a, a->x, index, lanes);
        Neighbourhood dy = load_neighbourhood(a, a->dy, index, lanes);
        Neighbourhood ratios = {{0}};
        UNROLL
        for (uint32_t i = NEAR_REACH; i < NEAR_MARGIN + lanes.width + NEAR_REACH; i++) {
            const float base = a->shape.k + a->factor * near_sum(a, &x, i, true);
            const float weighted = dy.at[i] * fast_power(base, -a->shape.beta - 1.0F);
            ratios.at[i] = x.at[i] == 0.0F ? 0.0F : weighted * x.at[i]; // beyond the channels, base may be 0
            dy.at[i] = weighted * base;
        }
        Pack dx = pack_of(0.0F);
        EACH_LANE(i, lanes)
            dx.at[i] =
                dy.at[NEAR_MARGIN + i] - gain * x.at[NEAR_MARGIN + i] * near_sum(a, &ratios, NEAR_MARGIN + i, false);
        store(a->to, index, dx, lanes);
    }
}
