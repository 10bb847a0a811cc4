// The kernels of depthwise convolution, and of groups narrower than a vector. A matrix product would leave most lanes
// empty; here every lane has a channel of its own. Groups of g channels take g turns. Each pairs every lane with
// another of its group.
#pragma once

#include "cpu/kernels/depthwise_reader.h"

// Weights by lane are [vector][turn][kernel tap][LANES], in the lanes of the sweep's source.
static inline size_t lane_weight_floats(const Sweep *sweep) {
    return round_up(sweep->result.c, LANES) * sweep->depth * sweep->kernel.h * sweep->kernel.w;
}

void weights_to_lanes(const Sweep *sweep, const float *weights, float *lanes) PER_LEVEL(weights_to_lanes);
void weights_from_lanes(const Sweep *sweep, const float *lanes, float *weights, bool accumulate)
    PER_LEVEL(weights_from_lanes);

// Some channels of a tile's places, `step` floats apart. The first channel is a multiple of LANES.
typedef struct {
    Range channels;
    size_t places, step;
    Prefetch *prefetch; // takes a round for each vector of channels
} Tile;

// Writes the tile, which starts at channel 0 of `result`. The finish is laid out likewise, and adds nothing to itself.
void tile_convolve(const Reader *reader, const Tile *tile, const float *lanes, float *result, bool accumulate,
                   const Finish *finish) PER_LEVEL(tile_convolve);
// For a backward sweep: adds the products of its windows of dy with the tile of x, which starts at its first channel.
void tile_correlate(const Reader *reader, const Tile *tile, const float *x, float *lanes) PER_LEVEL(tile_correlate);
