// A tensor as rows × channels, in which each thread keeps one column: going through the rows, and summing over them.
//
// Sums take the rows from last to first and the other kernels from first to last, so that each starts on what the one
// before it left in the L2 cache.
#pragma once

#include "gpu/kernels/packs.h"

// A thread's channels, and its rows: first, first + step, ... A thread without work has none.
typedef struct {
    uint32_t channel, first, step;
} Column;

DEVICE_FUNCTION uint32_t block_set(const Columns *columns) {
    return block_index() / (columns->column_blocks * columns->row_blocks);
}

// The index of the first element of the block's set.
DEVICE_FUNCTION uint32_t set_origin(const Columns *columns) {
    return block_set(columns) * columns->rows * columns->channels;
}

DEVICE_FUNCTION uint32_t row_block(const Columns *columns) {
    return block_index() / columns->column_blocks % columns->row_blocks;
}

DEVICE_FUNCTION uint32_t block_channel(const Columns *columns, Lanes lanes) {
    return block_index() % columns->column_blocks * columns->block_columns * lanes.width;
}

DEVICE_FUNCTION Column column_of(const Columns *columns, Lanes lanes) {
    const uint32_t row = thread_index() / columns->block_columns;
    const uint32_t channel = block_channel(columns, lanes) + thread_index() % columns->block_columns * lanes.width;
    const bool works = row < columns->block_rows && channel < columns->channels;
    const uint32_t first = row_block(columns) * columns->block_rows + row;
    const Column column = {works ? channel : 0, works ? first : columns->rows,
                           columns->row_blocks * columns->block_rows};
    return column;
}

// A thread starts this many loads of 16 bytes before it uses the first. With two blocks on each multiprocessor that is
// 64 KiB under way on each, about three times what an H100 needs to hide its memory's latency.
enum { LOADS_AT_ONCE = 8 };

// Rows in a group, for a kernel that reads so many tensors.
DEVICE_FUNCTION uint32_t group_rows(uint32_t tensors, Lanes lanes) {
    return LOADS_AT_ONCE / tensors / (lanes.bf16 || lanes.width == 1 ? 1 : 2);
}

#define EACH_ROW_GROUP(group, size, column, columns) \
    for (uint32_t group = (column).first; (group) < (columns)->rows; (group) += (size) * (column).step)
// Gives `slot` and `row` for each row of the group that exists.
#define EACH_ROW(slot, row, group, size, column, columns, backwards) \
    UNROLL                                                           \
    for (uint32_t slot = 0, (row) = 0; (slot) < (size); (slot)++)    \
        if (find_row(&(row), (group) + (slot) * (column).step, columns, backwards))

DEVICE_FUNCTION bool find_row(uint32_t *row, uint32_t turn, const Columns *columns, bool backwards) {
    *row = backwards ? columns->rows - 1 - turn : turn;
    return turn < columns->rows;
}

// Two sums for each channel.
typedef struct {
    bool mine; // this thread holds those of a channel
    uint32_t channel;
    double first, second;
} Totals;

DEVICE_FUNCTION Totals total_of_block(const Columns *columns, Pack first, Pack second, Lanes lanes) {
    BLOCK_SHARED float sums[2][PACK][BLOCK_THREADS + 4]; // the padding spreads a pack over the banks
    const uint32_t thread = thread_index();
    EACH_LANE(i, lanes) {
        sums[0][i][thread] = first.at[i];
        sums[1][i][thread] = second.at[i];
    }
    barrier();
    const uint32_t channel = block_channel(columns, lanes) + thread;
    const bool mine = thread < columns->block_columns * lanes.width && channel < columns->channels;
    float first_sum = 0.0F;
    float second_sum = 0.0F;
    for (uint32_t row = 0; mine && row < columns->block_rows; row++) {
        first_sum += sums[0][thread % lanes.width][row * columns->block_columns + thread / lanes.width];
        second_sum += sums[1][thread % lanes.width][row * columns->block_columns + thread / lanes.width];
    }
    const Totals totals = {mine, channel, first_sum, second_sum};
    return totals;
}

// Replaces the totals by the sum of `count` partial ones, in their order.
DEVICE_FUNCTION void add_partials(Totals *totals, const float *partials, uint32_t count, size_t channels) {
    float values[SUM_FAN][2];
    UNROLL
    for (uint32_t i = 0; i < SUM_FAN; i++) {
        const float *partial = partials + 2 * channels * i + totals->channel;
        values[i][0] = i < count ? load_fresh(partial) : 0.0F;
        values[i][1] = i < count ? load_fresh(partial + channels) : 0.0F;
    }
    totals->first = totals->second = 0.0;
    UNROLL
    for (uint32_t i = 0; i < SUM_FAN; i++) {
        totals->first += values[i][0];
        totals->second += values[i][1];
    }
}

// Adds up two sums over all threads of each set, channel by channel. Blocks form a tree: the last of up to SUM_FAN to
// arrive adds their totals and goes on to the next level. Which block that is changes no bit.
DEVICE_FUNCTION Totals total_of_grid(const Summing *summing, const Columns *columns, Pack first, Pack second,
                                     Lanes lanes) {
    Totals totals = total_of_block(columns, first, second, lanes);
    const size_t channels = columns->channels;
    uint32_t place = row_block(columns), level = block_set(columns) * tree_places(columns->row_blocks);
    for (uint32_t count = columns->row_blocks; count > 1; count = (count + SUM_FAN - 1) / SUM_FAN) {
        if (totals.mine) {
            float *partial = summing->partials + 2 * channels * (level + place) + totals.channel;
            partial[0] = (float)totals.first;
            partial[channels] = (float)totals.second;
        }
        place /= SUM_FAN;
        const uint32_t members = lesser(count - place * SUM_FAN, SUM_FAN);
        const uint32_t counter = (level + place) * columns->column_blocks + block_index() % columns->column_blocks;
        if (!arrives_last(&summing->arrivals[counter], members)) {
            totals.mine = false;
            break;
        }
        if (totals.mine)
            add_partials(&totals, summing->partials + 2 * channels * (level + place * SUM_FAN), members, channels);
        level += count;
    }
    return totals;
}

// `sums` may be NULL.
DEVICE_FUNCTION void store_total(float *sums, uint32_t channel, double total, bool accumulate) {
    if (sums)
        sums[channel] = (float)total + (accumulate ? sums[channel] : 0.0F);
}
