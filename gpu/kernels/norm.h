// Kernels that work by channel: batch norm, and a convolution's epilogue and bias gradient.
//
// Sums take the rows from last to first and the other kernels from first to last, so that each starts on what the one
// before it left in the L2 cache.
#pragma once

#include "gpu/kernels/packs.h"

enum { ROWS_AT_ONCE = 2 }; // loaded before the first is used, to keep the memory busy

// A thread's channels, and its rows: first, first + step, ... A thread without work has none.
typedef struct {
    uint32_t channel, first, step;
} Column;

DEVICE_FUNCTION uint32_t block_channel(const Columns *columns, Lanes lanes) {
    return block_index() % columns->column_blocks * columns->block_columns * lanes.width;
}

DEVICE_FUNCTION Column column_of(const Columns *columns, Lanes lanes) {
    const uint32_t row = thread_index() / columns->block_columns;
    const uint32_t channel = block_channel(columns, lanes) + thread_index() % columns->block_columns * lanes.width;
    const bool works = row < columns->block_rows && channel < columns->channels;
    const uint32_t first = block_index() / columns->column_blocks * columns->block_rows + row;
    const Column column = {works ? channel : 0, works ? first : columns->rows,
                           columns->row_blocks * columns->block_rows};
    return column;
}

#define EACH_ROW_GROUP(row, column, columns) \
    for (uint32_t row = (column).first; (row) < (columns)->rows; (row) += ROWS_AT_ONCE * (column).step)
// Gives `slot` and the pack's `index` for each row of the group that exists.
#define EACH_ROW(slot, index, row, column, columns, backwards)            \
    UNROLL                                                                \
    for (uint32_t slot = 0, (index) = 0; (slot) < ROWS_AT_ONCE; (slot)++) \
        if (row_index(&(index), (row) + (slot) * (column).step, (column).channel, columns, backwards))

DEVICE_FUNCTION bool row_index(uint32_t *index, uint32_t row, uint32_t channel, const Columns *columns,
                               bool backwards) {
    *index = (backwards ? columns->rows - 1 - row : row) * columns->channels + channel;
    return row < columns->rows;
}

DEVICE_FUNCTION void affine_kernel(const AffineArguments *a, Lanes lanes) {
    const Column column = column_of(&a->columns, lanes);
    const Pack scale = load_channels(a->scale, column.channel, 1.0F, lanes);
    const Pack shift = load_channels(a->shift, column.channel, 0.0F, lanes);
    EACH_ROW_GROUP(row, column, &a->columns) {
        Pack x[ROWS_AT_ONCE] = {{{0}}};
        Pack residual[ROWS_AT_ONCE] = {{{0}}};
        EACH_ROW(r, index, row, column, &a->columns, false) {
            x[r] = load(a->x, index, lanes);
            if (a->residual)
                residual[r] = load(a->residual, index, lanes);
        }
        EACH_ROW(r, index, row, column, &a->columns, false) {
            EACH_LANE(i, lanes)
                x[r].at[i] = rectify(fmaf(x[r].at[i], scale.at[i], shift.at[i]) + residual[r].at[i], a->slope);
            store(a->y, index, x[r], lanes);
        }
    }
}

// Adds up the two sums of the block's threads, channel by channel.
DEVICE_FUNCTION void store_partials(float *partials, const Columns *columns, Pack first, Pack second, Lanes lanes) {
    BLOCK_SHARED float sums[2][PACK][BLOCK_THREADS + 4]; // the padding spreads a pack over the banks
    const uint32_t thread = thread_index();
    EACH_LANE(i, lanes) {
        sums[0][i][thread] = first.at[i];
        sums[1][i][thread] = second.at[i];
    }
    barrier();
    const uint32_t channel = block_channel(columns, lanes) + thread;
    if (thread >= columns->block_columns * lanes.width || channel >= columns->channels)
        return;
    const size_t row_block = block_index() / columns->column_blocks;
    for (uint32_t which = 0; which < 2; which++) {
        float sum = 0.0F;
        for (uint32_t row = 0; row < columns->block_rows; row++)
            sum += sums[which][thread % lanes.width][row * columns->block_columns + thread / lanes.width];
        partials[(row_block * 2 + which) * columns->channels + channel] = sum;
    }
}

// A value near each channel's mean: the mean of four scattered rows. Sums about it keep the variance's digits.
DEVICE_FUNCTION Pack pivot_of(const ColumnSumsArguments *a, uint32_t channel, Lanes lanes) {
    Pack rows[4];
    UNROLL
    for (uint32_t r = 0; r < 4; r++) {
        const uint32_t row = multiply_high(a->columns.rows, (r + 1) * 0x9e3779b9U);
        rows[r] = load(a->x, row * a->columns.channels + channel, lanes);
    }
    EACH_LANE(i, lanes)
        rows[0].at[i] = 0.25F * ((rows[0].at[i] + rows[1].at[i]) + (rows[2].at[i] + rows[3].at[i]));
    return rows[0];
}

DEVICE_FUNCTION void column_sums_kernel(const ColumnSumsArguments *a, Lanes lanes) {
    const Column column = column_of(&a->columns, lanes);
    const Pack pivot = a->centred ? pivot_of(a, column.channel, lanes) : pack_of(0.0F);
    Pack sum = pack_of(0.0F);
    Pack squares = pack_of(0.0F);
    EACH_ROW_GROUP(row, column, &a->columns) {
        Pack x[ROWS_AT_ONCE];
        UNROLL
        for (uint32_t r = 0; r < ROWS_AT_ONCE; r++)
            x[r] = pivot;
        EACH_ROW(r, index, row, column, &a->columns, true)
            x[r] = load(a->x, index, lanes);
        UNROLL
        for (uint32_t r = 0; r < ROWS_AT_ONCE; r++)
            EACH_LANE(i, lanes) {
                const float distance = x[r].at[i] - pivot.at[i];
                sum.at[i] += distance;
                squares.at[i] += distance * distance;
            }
    }
    store_partials(a->partials, &a->columns, sum, squares, lanes);
}

typedef struct {
    bool mine; // this thread holds a channel's totals
    uint32_t channel;
    double first, second;
} Totals;

DEVICE_FUNCTION Totals total_partials(const float *partials, const Columns *columns) {
    enum { SHARES = BLOCK_THREADS / SUM_CHANNELS };
    BLOCK_SHARED double shares[2][BLOCK_THREADS];
    const uint32_t thread = thread_index();
    const uint32_t channel = block_index() * SUM_CHANNELS + thread % SUM_CHANNELS;
    Totals totals = {thread < SUM_CHANNELS && channel < columns->channels, channel, 0.0, 0.0};
    if (channel < columns->channels)
        for (size_t block = thread / SUM_CHANNELS; block < columns->row_blocks; block += SHARES) {
            totals.first += partials[block * 2 * columns->channels + channel];
            totals.second += partials[(block * 2 + 1) * columns->channels + channel];
        }
    shares[0][thread] = totals.first;
    shares[1][thread] = totals.second;
    barrier();
    if (totals.mine)
        for (uint32_t share = 1; share < SHARES; share++) {
            totals.first += shares[0][share * SUM_CHANNELS + thread];
            totals.second += shares[1][share * SUM_CHANNELS + thread];
        }
    return totals;
}

DEVICE_FUNCTION void finish_moments_kernel(const FinishMomentsArguments *a) {
    const Columns *columns = &a->sums.columns;
    const Totals totals = total_partials(a->sums.partials, columns);
    if (!totals.mine)
        return;
    const double offset = totals.first / columns->rows;
    const double variance = totals.second / columns->rows - offset * offset;
    a->moments[totals.channel] = (float)(pivot_of(&a->sums, totals.channel, lanes_of(a->bf16, 1)).at[0] + offset);
    a->moments[columns->channels + totals.channel] = variance < 0.0 ? 0.0F : (float)variance;
}

DEVICE_FUNCTION void finish_sums_kernel(const FinishSumsArguments *a) {
    const Totals totals = total_partials(a->partials, &a->columns);
    const uint32_t c = totals.channel;
    if (!totals.mine)
        return;
    if (a->first)
        a->first[c] = (float)totals.first + (a->accumulate ? a->first[c] : 0.0F);
    if (a->second)
        a->second[c] = (float)totals.second + (a->accumulate ? a->second[c] : 0.0F);
    if (a->means) {
        a->means[c] = (float)(totals.first / a->columns.rows);
        a->means[a->columns.channels + c] = (float)(totals.second / a->columns.rows);
    }
}

DEVICE_FUNCTION void track_statistics(const NormPrepareOp *op, size_t c, float mean, float variance) {
    float rate = op->update_rate;
    if (op->running_weight) {
        op->running_weight[c] = (1.0F - rate) * op->running_weight[c] + 1.0F;
        rate = 1.0F / op->running_weight[c];
    }
    const float unbiased = variance * ((float)op->count / (float)max_size(op->count - 1, 1));
    op->running_mean[c] += rate * (mean - op->running_mean[c]);
    op->running_variance[c] += rate * (unbiased - op->running_variance[c]);
}

DEVICE_FUNCTION void norm_prepare_kernel(const NormPrepareOp *op) {
    EACH_ITEM(size_t, c, op->channels, 1) {
        const float mean = op->moments ? op->moments[c] : op->running_mean[c];
        const float variance = op->moments ? op->moments[op->channels + c] : op->running_variance[c];
        if (op->moments)
            track_statistics(op, c, mean, variance);
        const float inverse_deviation = 1.0F / sqrtf(variance + op->epsilon);
        const float scale = (op->gamma ? op->gamma[c] : 1.0F) * inverse_deviation;
        const float input_bias = op->input_bias ? op->input_bias[c] : 0.0F;
        op->coefficients[NORM_MEAN * op->channels + c] = mean;
        op->coefficients[NORM_INVERSE_DEVIATION * op->channels + c] = inverse_deviation;
        op->coefficients[NORM_SCALE * op->channels + c] = scale;
        op->coefficients[NORM_SHIFT * op->channels + c] = (op->beta ? op->beta[c] : 0.0F) + (input_bias - mean) * scale;
    }
}

DEVICE_FUNCTION Pack coefficient(const NormBackwardArguments *a, size_t row, Column column, Lanes lanes) {
    return load_channels(a->op.coefficients + row * a->columns.channels, column.channel, 0.0F, lanes);
}

// dy · activation'. Without y the sign is computed exactly as affine_kernel computed it.
DEVICE_FUNCTION Pack load_gradient(const NormBackwardOp *op, uint32_t index, Pack x, Pack scale, Pack shift,
                                   Lanes lanes) {
    const float slope = activation_slope(op->activation);
    Pack dy = load(op->dy, index, lanes);
    if (op->y)
        x = load(op->y, index, lanes);
    else
        EACH_LANE(i, lanes)
            x.at[i] = fmaf(x.at[i], scale.at[i], shift.at[i]);
    EACH_LANE(i, lanes)
        dy.at[i] *= x.at[i] > 0.0F ? 1.0F : slope;
    return dy;
}

// Σ g and Σ g·u; also writes dresidual = g, which the second pass then reads in place of dy and y.
DEVICE_FUNCTION void norm_sums_kernel(const NormBackwardArguments *a, Lanes lanes) {
    const Column column = column_of(&a->columns, lanes);
    const Pack mean = coefficient(a, NORM_MEAN, column, lanes);
    const Pack scale = coefficient(a, NORM_SCALE, column, lanes);
    const Pack shift = coefficient(a, NORM_SHIFT, column, lanes);
    Pack sum = pack_of(0.0F);
    Pack products = pack_of(0.0F);
    uint32_t index = 0;
    for (uint32_t row = column.first; row_index(&index, row, column.channel, &a->columns, true); row += column.step) {
        const Pack x = load(a->op.x, index, lanes);
        const Pack g = load_gradient(&a->op, index, x, scale, shift, lanes);
        if (a->op.dresidual)
            store(a->op.dresidual, index, g, lanes);
        EACH_LANE(i, lanes) {
            sum.at[i] += g.at[i];
            products.at[i] += g.at[i] * (x.at[i] - mean.at[i]);
        }
    }
    const Pack inverse_deviation = coefficient(a, NORM_INVERSE_DEVIATION, column, lanes);
    EACH_LANE(i, lanes)
        products.at[i] *= inverse_deviation.at[i];
    store_partials(a->partials, &a->columns, sum, products, lanes);
}

// `means` is NULL for frozen statistics.
DEVICE_FUNCTION void norm_backward_kernel(const NormBackwardArguments *a, Lanes lanes) {
    const Column column = column_of(&a->columns, lanes);
    const Pack mean = coefficient(a, NORM_MEAN, column, lanes);
    const Pack scale = coefficient(a, NORM_SCALE, column, lanes);
    const Pack shift = coefficient(a, NORM_SHIFT, column, lanes);
    const Pack mean_g = load_channels(a->means, column.channel, 0.0F, lanes);
    const Pack mean_gu = load_channels(a->means, a->columns.channels + column.channel, 0.0F, lanes);
    Pack tilt = coefficient(a, NORM_INVERSE_DEVIATION, column, lanes);
    EACH_LANE(i, lanes)
        tilt.at[i] *= mean_gu.at[i];
    uint32_t index = 0;
    for (uint32_t row = column.first; row_index(&index, row, column.channel, &a->columns, false); row += column.step) {
        const Pack x = load(a->op.x, index, lanes);
        Pack g = load_gradient(&a->op, index, x, scale, shift, lanes);
        EACH_LANE(i, lanes)
            g.at[i] = scale.at[i] * (g.at[i] - mean_g.at[i] - (x.at[i] - mean.at[i]) * tilt.at[i]);
        store(a->op.dx, index, g, lanes);
    }
}
