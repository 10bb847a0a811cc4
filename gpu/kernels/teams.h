// Items that a team of neighbouring threads works on together. A team is a power of two up to a warp, or a block.
#pragma once

#include "gpu/kernels/packs.h"

// All threads of a block make the same number of turns, so that they can meet. `item` may then reach past `count`.
#define EACH_TEAM_ITEM(item, count, team)                                                   \
    for (uint32_t teams = BLOCK_THREADS / (team), place_in_block = thread_index() / (team), \
                  (item) = block_index() * teams + place_in_block;                          \
         (item)-place_in_block < (count); (item) += block_count() * teams)

DEVICE_FUNCTION uint32_t team_member(uint32_t team) {
    return thread_index() & (team - 1);
}

// Gives each member the sum. All threads of the block must call it.
DEVICE_FUNCTION float team_sum(float value, uint32_t team) {
    return team == BLOCK_THREADS ? (float)team_reduce(value, REDUCE_SUM, team) : sum_in_warp(value, team);
}

DEVICE_FUNCTION float sum_of_lanes(Pack pack, Lanes lanes) {
    float sum = 0.0F;
    EACH_LANE(i, lanes)
        sum += pack.at[i];
    return sum;
}
