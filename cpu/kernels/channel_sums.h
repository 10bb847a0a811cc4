// Sums of each channel's values and of their squares, for batch norm's moments and for bias gradients.
#pragma once

#include "cpu/kernels/tasks.h"

// Each task has its own `part`, and parts are added in order, so the bits do not depend on which thread ran which.
// A part is [2][channels] doubles. With `all` NULL nothing is wanted, and the functions below do nothing.
typedef struct {
    double *all;
    size_t channels;
} ChannelSums;

// The memory for any number of parts that task_count gives.
size_t channel_sums_floats(const Cpu *cpu, size_t channels) PER_LEVEL(channel_sums_floats);
ChannelSums channel_sums_start(const Cpu *cpu, void *memory, size_t channels) PER_LEVEL(channel_sums_start);

static inline double *channel_sums_part(ChannelSums sums, size_t part) {
    return sums.all + part * 2 * sums.channels;
}

// Adds some channels of `pixels` consecutive pixels. `x` is the first pixel's channel 0.
void channel_sums_add(ChannelSums sums, size_t part, const float *x, size_t pixels, Range channels)
    PER_LEVEL(channel_sums_add);

// Adds all parts into part 0.
void channel_sums_gather(const Cpu *cpu, ChannelSums sums) PER_LEVEL(channel_sums_gather);
// Gathers, and writes means and variances as MomentsOp does.
void channel_sums_to_moments(const Cpu *cpu, ChannelSums sums, size_t pixels, float *moments)
    PER_LEVEL(channel_sums_to_moments);

// Sums a whole tensor into totals[channels], or adds to them. `memory` is as for channel_sums_start.
void channel_totals(const Cpu *cpu, void *memory, const float *x, size_t pixels, size_t channels, float *totals,
                    bool accumulate) PER_LEVEL(channel_totals);

// Adds a whole tensor, on all threads.
void channel_sums_add_all(const Cpu *cpu, ChannelSums sums, const float *x, size_t pixels)
    PER_LEVEL(channel_sums_add_all);
