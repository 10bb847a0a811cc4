// A weight and a bias for each channel, and PReLU.
#pragma once

#include "gpu/kernels/columns.h"

DEVICE_FUNCTION Pack scale_values(const float *values, bool shared, uint32_t channel, float absent, Lanes lanes) {
    return values && shared ? pack_of(*values) : load_channels(values, channel, absent, lanes);
}

DEVICE_FUNCTION void scale_kernel(const ScaleArguments *a, Lanes lanes) {
    const ScaleOp *op = &a->op;
    const Columns *columns = &a->columns;
    const Column column = column_of(columns, lanes);
    const Pack weight = scale_values(op->weight, op->shape.shared, column.channel, 1.0F, lanes);
    const Pack bias = scale_values(op->bias, op->shape.shared, column.channel, 0.0F, lanes);
    const uint32_t size = group_rows(1, lanes);
    EACH_ROW_GROUP(group, size, column, columns) {
        RawPack x[LOADS_AT_ONCE] = {{{0}}};
        EACH_ROW(r, row, group, size, column, columns, false)
            x[r] = fetch(op->x, row * columns->channels + column.channel, lanes);
        EACH_ROW(r, row, group, size, column, columns, false) {
            Pack y = widen(x[r], lanes);
            EACH_LANE(i, lanes)
                y.at[i] = op->shape.negative_only && y.at[i] > 0.0F ? y.at[i] : fmaf(y.at[i], weight.at[i], bias.at[i]);
            store(op->y, row * columns->channels + column.channel, y, lanes);
        }
    }
}

DEVICE_FUNCTION void scale_backward_kernel(const ScaleBackwardArguments *a, Lanes lanes) {
    const ScaleBackwardOp *op = &a->op;
    const Columns *columns = &a->columns;
    const Column column = column_of(columns, lanes);
    const Pack weight = scale_values(op->weight, op->shape.shared, column.channel, 1.0F, lanes);
    Pack dweight = pack_of(0.0F), dbias = pack_of(0.0F);
    const uint32_t size = group_rows(2, lanes);
    EACH_ROW_GROUP(group, size, column, columns) {
        RawPack xs[LOADS_AT_ONCE / 2] = {{{0}}}, dys[LOADS_AT_ONCE / 2] = {{{0}}};
        EACH_ROW(r, row, group, size, column, columns, false) {
            dys[r] = fetch(op->dy, row * columns->channels + column.channel, lanes);
            if (op->dweight || op->shape.negative_only)
                xs[r] = fetch(op->x, row * columns->channels + column.channel, lanes);
        }
        EACH_ROW(r, row, group, size, column, columns, false) {
            const Pack x = widen(xs[r], lanes);
            Pack g = widen(dys[r], lanes);
            EACH_LANE(i, lanes) {
                const bool passes = op->shape.negative_only && x.at[i] > 0.0F;
                dweight.at[i] += passes ? 0.0F : g.at[i] * x.at[i];
                dbias.at[i] += g.at[i];
                g.at[i] *= passes ? 1.0F : weight.at[i];
            }
            if (op->dx)
                store(op->dx, row * columns->channels + column.channel, g, lanes);
        }
    }
    if (!op->dweight && !op->dbias)
        return;
    const Totals totals = total_of_grid(&a->summing, columns, dweight, dbias, lanes);
    if (totals.mine) {
        store_total(op->dweight, totals.channel, totals.first, op->accumulate);
        store_total(op->dbias, totals.channel, totals.second, op->accumulate);
    }
}

// One block.
DEVICE_FUNCTION void join_channels_kernel(const JoinChannelsArguments *a) {
    double sum = 0.0;
    for (uint32_t c = thread_index(); c < a->channels; c += BLOCK_THREADS)
        sum += a->sums[c];
    sum = team_reduce(sum, REDUCE_SUM, BLOCK_THREADS);
    if (thread_index() == 0)
        store_total(a->total, 0, sum, a->accumulate);
}
