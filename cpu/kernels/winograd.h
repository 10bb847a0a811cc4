// Winograd convolution: a matrix product over channels for each point of a tile, between transforms.
#pragma once

#include "cpu/kernels/pack.h"
#include "cpu/kernels/tiling.h"

size_t winograd_sweep_floats(const SweepJob *job) PER_LEVEL(winograd_sweep_floats);
size_t winograd_prepared_floats(const SweepJob *job) PER_LEVEL(winograd_prepared_floats);
void winograd_sweep(const SweepJob *job) PER_LEVEL(winograd_sweep);
size_t winograd_gradient_floats(const GradientJob *job) PER_LEVEL(winograd_gradient_floats);
void winograd_gradient(const GradientJob *job) PER_LEVEL(winograd_gradient);

// Weights are transformed in slices of so many channels by one panel of columns.
#define SLICE_CHANNELS LINE_FLOATS

static inline size_t slice_count(const Sweep *sweep) {
    return sweep->groups * divide_up(sweep->columns, PANEL) * divide_up(sweep->depth, SLICE_CHANNELS);
}

static inline WeightBlock slice_of(const Sweep *sweep, size_t slice) {
    const size_t panels = divide_up(sweep->columns, PANEL), per_panel = divide_up(sweep->depth, SLICE_CHANNELS);
    return (WeightBlock){.group = slice / per_panel / panels,
                         .channels = range_from(slice % per_panel * SLICE_CHANNELS, SLICE_CHANNELS, sweep->depth),
                         .columns = range_from(slice / per_panel % panels * PANEL, PANEL, sweep->columns)};
}

// Whether transformed weights or sums of this size stay close enough that prefetching them costs more than it saves.
static inline bool is_near(const Cpu *cpu, size_t floats) {
    return floats <= 3 * cpu->cache_floats;
}

// One of so many nearly equal parts of a region.
static inline Region region_share(Region region, size_t parts, size_t part) {
    if (region.count == 1) {
        const Range floats = range_part(region.length, parts, part);
        return region_of(region.first + floats.first, floats.count);
    }
    const Range pieces = range_part(region.count, parts, part);
    return pieces.count
               ? (Region){region.first + pieces.first * region.stride, region.length, pieces.count, region.stride}
               : (Region){0};
}

// Deals out a region to a tile's points, whose products are too short to pay for a division each.
typedef struct {
    Region rest;
    size_t size; // in pieces
} Shares;

static inline Shares shares_of(Region region, size_t parts) {
    if (region.count != 1)
        return (Shares){region, divide_up(region.count, parts)};
    const size_t length = round_up(divide_up(region.length, parts), 2 * LINE_FLOATS);
    return (Shares){{region.first, length, length ? divide_up(region.length, length) : 0, length}, 1};
}

static inline Region next_share(Shares *shares) {
    Region share = shares->rest;
    share.count = min_size(share.count, shares->size);
    shares->rest.count -= share.count;
    if (shares->rest.count)
        shares->rest.first += share.count * share.stride;
    return share;
}

static inline Region plane_region(Planes planes, size_t point, size_t rows, size_t first, size_t length) {
    return (Region){planes.base + point * planes.plane + first, length, rows, planes.row};
}
