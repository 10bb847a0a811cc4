// Which pixels of an UpsampleOp's input and output belong together, for both devices' kernels.
#pragma once

#include "device/operations.h"

// Output i lies at (i · step + offset) / denominator among the inputs. Whole numbers keep that exact at any size.
typedef struct {
    int64_t step, offset, denominator;
    uint32_t in, out;
    bool blends;
} UpsampleAxis;

SHARED_INLINE UpsampleAxis upsample_axis(UpsampleMode mode, size_t in, size_t out) {
    const int64_t from = (int64_t)in, to = (int64_t)out;
    const UpsampleAxis nearest = {from, 0, to, (uint32_t)in, (uint32_t)out, false};
    const UpsampleAxis bilinear = {2 * from, from - to, 2 * to, (uint32_t)in, (uint32_t)out, true};
    const UpsampleAxis corners = {from - 1, 0, to > 1 ? to - 1 : 1, (uint32_t)in, (uint32_t)out, true};
    return mode == UPSAMPLE_NEAREST ? nearest : mode == UPSAMPLE_BILINEAR ? bilinear : corners;
}

// An output is (1 - share) · input[low] + share · input[high]. `high` is low + 1, or `low` if the share is 0.
typedef struct {
    uint32_t low, high;
    float share;
} UpsampleTap;

SHARED_INLINE UpsampleTap upsample_tap(UpsampleAxis axis, uint32_t output) {
    const int64_t unclamped = output * axis.step + axis.offset, at = unclamped > 0 ? unclamped : 0;
    const uint32_t low = (uint32_t)(at / axis.denominator);
    const int64_t rest = axis.blends && low + 1 < axis.in ? at - low * axis.denominator : 0;
    const UpsampleTap tap = {low, low + (rest > 0), (float)rest / (float)axis.denominator};
    return tap;
}

// For one of the tap's two inputs.
SHARED_INLINE float upsample_weight(UpsampleTap tap, uint32_t input) {
    return input == tap.low ? 1.0F - tap.share : tap.share;
}

// The first output that lies at or beyond numerator / denominator, which is above 0; `out` if none does.
SHARED_INLINE uint32_t upsample_first_from(UpsampleAxis axis, int64_t numerator) {
    if (axis.step == 0)
        return axis.out;
    const int64_t first = (numerator - axis.offset + axis.step - 1) / axis.step;
    return first < axis.out ? (uint32_t)first : axis.out;
}

// The outputs from `first` up to `end`, which may be none.
typedef struct {
    uint32_t first, end;
} UpsampleRun;

// The outputs whose taps hold an input.
SHARED_INLINE UpsampleRun upsample_readers(UpsampleAxis axis, uint32_t input) {
    const int64_t own = input * axis.denominator;
    const UpsampleRun run = {input ? upsample_first_from(axis, axis.blends ? own - axis.denominator + 1 : own) : 0,
                             upsample_first_from(axis, own + axis.denominator)};
    return run;
}
