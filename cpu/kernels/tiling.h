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
    bool ragged; // the last tile's last output lies past the edge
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

// The point at infinity serves only a tile's last output, so the tiles on a ragged edge need no products for it.
// With m = 5, a side of 19 thus takes 7 + 7 + 7 + 6 points.
enum { RIGHT_EDGE = 1, BOTTOM_EDGE = 2, EDGE_SETS = 4 };

// The edges whose tiles can leave out a point.
static inline unsigned spared_edges(const Tiling *tiling, size_t point) {
    return (tiling->x.ragged && (point + 1) % tiling->x.points == 0 ? RIGHT_EDGE : 0) |
           (tiling->y.ragged && point + tiling->x.points >= tiling->planes ? BOTTOM_EDGE : 0);
}

static inline unsigned tile_edges(const Tiling *tiling, size_t tile) {
    return ((tile + 1) % tiling->x.tiles == 0 ? RIGHT_EDGE : 0) |
           ((tile / tiling->x.tiles + 1) % tiling->y.tiles == 0 ? BOTTOM_EDGE : 0);
}

// Transformed tiles: point p of the i-th tile has its channels at base[p · plane + i · row].
typedef struct {
    float *base;
    size_t plane, row;
} Planes;

// Short rows lie without gaps, which would be a large share of them.
static inline Planes planes_for(size_t tiles, size_t channels) {
    const size_t row = channels <= 4 * LINE_FLOATS ? round_up(channels, LANES) : odd_stride(channels);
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

// One of `parts` nearly equal shares of the tiles, in multiples of `unit`, which divides their number.
static inline Range tiling_share(const Tiling *tiling, size_t unit, size_t parts, size_t part) {
    const Range units = range_part(tiling->tiles / unit, parts, part);
    return (Range){units.first * unit, units.count * unit};
}

// The lines of the sweep that some tiles, which may be none, have a part in.
Range tiling_lines(const Tiling *tiling, Range tiles) PER_LEVEL(tiling_lines);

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
// The transpose of spread_source, for some channels of pixel `phase` of the cells: adds to the source's gradient.
void scatter_source(const Tiling *tiling, float *source, Planes from, Range tiles, Range channels, Pair phase,
                    float *strip) PER_LEVEL(scatter_source);
