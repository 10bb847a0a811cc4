// Layer norm. A team within a warp takes each pixel, and its later passes find that in the L1 cache.
#pragma once

#include "gpu/kernels/teams.h"

// A member's channels, in turns of `size` packs whose loads all start before the first is used.
#define EACH_TURN(turn, size, channels, team, lanes)                             \
    for (uint32_t turn = team_member(team) * (lanes).width; (turn) < (channels); \
         (turn) += (size) * (team) * (lanes).width)
#define EACH_PACK(slot, c, turn, size, channels, team, lanes)                                       \
    UNROLL                                                                                          \
    for (uint32_t slot = 0, (c) = (turn); (slot) < (size); (slot)++, (c) += (team) * (lanes).width) \
        if ((c) < (channels))

// A wide kernel's gamma and beta are aligned like tensors.
DEVICE_FUNCTION Pack load_affine(const float *values, uint32_t channel, float absent, Lanes lanes) {
    return values ? load(values, channel, lanes_of(false, lanes.width)) : pack_of(absent);
}

// The mean over a pixel of x - centre, or of its square. A team without a pixel has no `channels`.
DEVICE_FUNCTION float pixel_moment(const LayerNormArguments *a, uint32_t origin, uint32_t channels, float centre,
                                   bool squared, Lanes lanes) {
    float sum = 0.0F;
    EACH_TURN(turn, MEMBER_PACKS, channels, a->team, lanes) {
        RawPack words[MEMBER_PACKS] = {{{0}}};
        EACH_PACK(slot, c, turn, MEMBER_PACKS, channels, a->team, lanes)
            words[slot] = fetch(a->op.x, origin + c, lanes);
        EACH_PACK(slot, c, turn, MEMBER_PACKS, channels, a->team, lanes) {
            const Pack x = widen(words[slot], lanes);
            EACH_LANE(i, lanes)
                sum += (x.at[i] - centre) * (squared ? x.at[i] - centre : 1.0F);
        }
    }
    return sum_in_warp(sum, a->team) / (float)a->op.shape.shape.c;
}

// The mean is taken about the first channel, and the variance about the mean.
DEVICE_FUNCTION void layer_norm_kernel(const LayerNormArguments *a, Lanes lanes) {
    const GroupNormOp *op = &a->op;
    EACH_TEAM_ITEM(pixel, a->pixels, a->team) {
        const uint32_t channels = pixel < a->pixels ? (uint32_t)op->shape.shape.c : 0, origin = pixel * channels;
        const float pivot = channels ? load_one(op->x, origin, lanes.bf16) : 0.0F;
        const float mean = pivot + pixel_moment(a, origin, channels, pivot, false, lanes);
        const float inverse = 1.0F / sqrtf(pixel_moment(a, origin, channels, mean, true, lanes) + op->shape.epsilon);
        if (channels && team_member(a->team) == 0) {
            op->statistics[2 * (size_t)pixel] = mean;
            op->statistics[2 * (size_t)pixel + 1] = inverse;
        }
        EACH_TURN(c, 1, channels, a->team, lanes) {
            const Pack gamma = load_affine(op->gamma, c, 1.0F, lanes), beta = load_affine(op->beta, c, 0.0F, lanes);
            Pack y = load(op->x, origin + c, lanes);
            EACH_LANE(i, lanes)
                y.at[i] = fmaf((y.at[i] - mean) * inverse, gamma.at[i], beta.at[i]);
            store(op->y, origin + c, y, lanes);
        }
    }
}

// Only dx.
DEVICE_FUNCTION void layer_norm_backward_kernel(const LayerNormBackwardArguments *a, Lanes lanes) {
    const GroupNormBackwardOp *op = &a->op;
    const float share = 1.0F / (float)op->shape.shape.c;
    EACH_TEAM_ITEM(pixel, a->pixels, a->team) {
        const uint32_t channels = pixel < a->pixels ? (uint32_t)op->shape.shape.c : 0, origin = pixel * channels;
        const float *statistics = op->statistics + 2 * (size_t)lesser(pixel, a->pixels - 1);
        const float mean = statistics[0], inverse = statistics[1];
        float sum = 0.0F, products = 0.0F;
        EACH_TURN(turn, MEMBER_PACKS / 2, channels, a->team, lanes) {
            RawPack xs[MEMBER_PACKS / 2] = {{{0}}}, dys[MEMBER_PACKS / 2] = {{{0}}};
            EACH_PACK(slot, c, turn, MEMBER_PACKS / 2, channels, a->team, lanes) {
                xs[slot] = fetch(op->x, origin + c, lanes);
                dys[slot] = fetch(op->dy, origin + c, lanes);
            }
            EACH_PACK(slot, c, turn, MEMBER_PACKS / 2, channels, a->team, lanes) {
                const Pack x = widen(xs[slot], lanes), dy = widen(dys[slot], lanes);
                const Pack gamma = load_affine(op->gamma, c, 1.0F, lanes);
                EACH_LANE(i, lanes) {
                    sum += dy.at[i] * gamma.at[i];
                    products += dy.at[i] * gamma.at[i] * (x.at[i] - mean);
                }
            }
        }
        const float offset = sum_in_warp(sum, a->team) * share;
        const float tilt = sum_in_warp(products, a->team) * share * inverse * inverse;
        EACH_TURN(c, 1, channels, a->team, lanes) {
            const Pack x = load(op->x, origin + c, lanes), gamma = load_affine(op->gamma, c, 1.0F, lanes);
            Pack g = load(op->dy, origin + c, lanes);
            EACH_LANE(i, lanes)
                g.at[i] = inverse * (g.at[i] * gamma.at[i] - offset - (x.at[i] - mean) * tilt);
            store(op->dx, origin + c, g, lanes);
        }
    }
}
