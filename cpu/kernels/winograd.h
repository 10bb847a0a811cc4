// Winograd convolution: a matrix product over channels for each point of a tile, between transforms.
#pragma once

#include "cpu/kernels/pack.h"
#include "cpu/kernels/tiling.h"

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

// The segments of a product that has a single run.
static const uint32_t ONE_RUN[] = {0};
