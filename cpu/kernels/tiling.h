// Cutting a sweep into Winograd tiles, and taking images to and from the transformed domain.
//
// A strided sweep becomes one of stride 1 by space-to-depth: each cell of stride.h × stride.w source pixels counts as
// one pixel with all their channels, and the kernel shrinks by the stride. The cells are never written out.
#pragma once

#include "cpu/kernels/algorithm.h"
#include "cpu/kernels/toom_cook.h"

typedef struct {
    ToomCook transform;
    size_t points, taps, outputs; // n, r and m of a tile
    size_t tiles;
} TileAxis;

typedef struct {
    const Sweep *sweep;
    TileAxis y, x;
    size_t tiles;        // in the batch, numbered by image, row and column
    size_t planes;       // points in a tile
    size_t depth;        // a group's channels in a cell: [stride.h][stride.w][channel]
    size_t strip_floats; // of scratch for the functions below
} Tiling;

// Axes with one tap take one point.
Tiling tiling_of(const Sweep *sweep, size_t points) PER_LEVEL(tiling_of);

// Transformed tiles: point p of the i-th tile has its channels at base[p · plane + i · row].
typedef struct {
    float *base;
    size_t plane, row;
} Planes;

static inline Planes planes_for(size_t tiles, size_t channels) {
    const size_t row = odd_stride(channels);
    return (Planes){NULL, odd_stride(tiles * row), row};
}

static inline Planes planes_at(Planes planes, float *base, size_t tile) {
    planes.base = base + tile * planes.row;
    return planes;
}

// The channels that spread_source may write in a row.
static inline size_t tiling_source_channels(const Tiling *tiling) {
    const Sweep *sweep = tiling->sweep;
    return sweep->groups * tiling->depth + (sweep->y.stride > 1 ? LANES : 0);
}

// Scratch must be prepared once before a thread uses it.
void tiling_prepare(const Tiling *tiling, float *strip) PER_LEVEL(tiling_prepare);

void spread_source(const Tiling *tiling, const float *source, Range tiles, Planes to, float *strip)
    PER_LEVEL(spread_source);
// The result's gradient, for the weight gradient.
void evaluate_result(const Tiling *tiling, const float *result, Range tiles, Planes to, float *strip)
    PER_LEVEL(evaluate_result);
// Writes some channels of the job's result, finished, and adds them to its sums.
void gather_result(const Tiling *tiling, const SweepJob *job, Planes from, Range tiles, Range channels, size_t part,
                   float *strip) PER_LEVEL(gather_result);
