// Group norm and instance norm. Each record is summed by channel, a small kernel joins the channels of each group,
// and a third pass applies the result. group_norm_sums also serves layer norm.
#pragma once

#include "gpu/kernels/columns.h"
#include "gpu/kernels/teams.h"

// A group's variance is the mean of its channels' variances plus the variance of their means.
DEVICE_FUNCTION void group_statistics_kernel(const GroupNormArguments *a) {
    const uint32_t channels = (uint32_t)a->op.shape.shape.c, groups = (uint32_t)a->op.shape.groups, run = a->run.value;
    const uint32_t sets = (uint32_t)a->op.shape.batch * groups;
    EACH_TEAM_ITEM(item, sets, a->team) {
        const uint32_t set = lesser(item, sets - 1);
        const float *means = a->moments + 2 * (size_t)(set / groups) * channels + (size_t)(set % groups) * run;
        float sum = 0.0F, squares = 0.0F;
        for (uint32_t c = team_member(a->team); c < run; c += a->team)
            sum += means[c] - means[0];
        const float mean = means[0] + team_sum(sum, a->team) / (float)run;
        for (uint32_t c = team_member(a->team); c < run; c += a->team)
            squares += means[channels + c] + (means[c] - mean) * (means[c] - mean);
        const float variance = team_sum(squares, a->team) / (float)run;
        if (item == set && team_member(a->team) == 0) {
            a->op.statistics[2 * (size_t)set] = mean;
            a->op.statistics[2 * (size_t)set + 1] = 1.0F / sqrtf(variance + a->op.shape.epsilon);
        }
    }
}

// One of the two values that `pairs` has for each set, for each channel of a column.
DEVICE_FUNCTION Pack of_groups(const float *pairs, uint32_t which, const Columns *columns, Column column, Divisor run,
                               Lanes lanes) {
    Pack pack = pack_of(0.0F);
    EACH_LANE(i, lanes)
        pack.at[i] =
            pairs[2 * (size_t)quotient(block_set(columns) * columns->channels + column.channel + i, run) + which];
    return pack;
}

DEVICE_FUNCTION void group_norm_kernel(const GroupNormArguments *a, Lanes lanes) {
    const GroupNormOp *op = &a->op;
    const Columns *columns = &a->columns;
    const Column column = column_of(columns, lanes);
    const uint32_t origin = set_origin(columns) + column.channel;
    const Pack mean = of_groups(op->statistics, 0, columns, column, a->run, lanes);
    const Pack gamma = load_channels(op->gamma, column.channel, 1.0F, lanes);
    const Pack beta = load_channels(op->beta, column.channel, 0.0F, lanes);
    Pack scale = of_groups(op->statistics, 1, columns, column, a->run, lanes);
    EACH_LANE(i, lanes)
        scale.at[i] *= gamma.at[i];
    const uint32_t size = group_rows(1, lanes);
    EACH_ROW_GROUP(group, size, column, columns) {
        RawPack x[LOADS_AT_ONCE] = {{{0}}};
        EACH_ROW(r, row, group, size, column, columns, false)
            x[r] = fetch(op->x, origin + row * columns->channels, lanes);
        EACH_ROW(r, row, group, size, column, columns, false) {
            Pack y = widen(x[r], lanes);
            EACH_LANE(i, lanes)
                y.at[i] = fmaf(y.at[i] - mean.at[i], scale.at[i], beta.at[i]);
            store(op->y, origin + row * columns->channels, y, lanes);
        }
    }
}

// Σ dy·u and Σ dy, for each record and channel. With `per_pixel` they are over the batch, and are dgamma and dbeta.
DEVICE_FUNCTION void group_norm_sums_kernel(const GroupNormBackwardArguments *a, Lanes lanes) {
    const GroupNormBackwardOp *op = &a->op;
    const bool per_pixel = op->shape.per_pixel;
    const Columns *columns = &a->columns;
    const Column column = column_of(columns, lanes);
    const uint32_t origin = set_origin(columns) + column.channel;
    const Pack mean = per_pixel ? pack_of(0.0F) : of_groups(op->statistics, 0, columns, column, a->run, lanes);
    Pack products = pack_of(0.0F), sum = pack_of(0.0F);
    const uint32_t size = group_rows(2, lanes);
    EACH_ROW_GROUP(group, size, column, columns) {
        RawPack xs[LOADS_AT_ONCE / 2] = {{{0}}}, dys[LOADS_AT_ONCE / 2] = {{{0}}};
        float pixel_means[LOADS_AT_ONCE / 2] = {0}, pixel_inverses[LOADS_AT_ONCE / 2] = {0};
        EACH_ROW(r, row, group, size, column, columns, true) {
            xs[r] = fetch(op->x, origin + row * columns->channels, lanes);
            dys[r] = fetch(op->dy, origin + row * columns->channels, lanes);
            pixel_means[r] = per_pixel ? op->statistics[2 * (size_t)row] : 0.0F;
            pixel_inverses[r] = per_pixel ? op->statistics[2 * (size_t)row + 1] : 1.0F;
        }
        EACH_ROW(r, row, group, size, column, columns, true) {
            const Pack x = widen(xs[r], lanes), dy = widen(dys[r], lanes);
            EACH_LANE(i, lanes) {
                products.at[i] += dy.at[i] * ((x.at[i] - (mean.at[i] + pixel_means[r])) * pixel_inverses[r]);
                sum.at[i] += dy.at[i];
            }
        }
    }
    const Totals totals = total_of_grid(&a->summing, columns, products, sum, lanes);
    if (totals.mine && per_pixel) {
        store_total(op->dgamma, totals.channel, totals.first, op->accumulate);
        store_total(op->dbeta, totals.channel, totals.second, op->accumulate);
    } else if (totals.mine) {
        const uint32_t record = block_set(columns) * columns->channels;
        const float inverse = op->statistics[2 * (size_t)quotient(record + totals.channel, a->run) + 1];
        store_total(a->sums + 2 * (size_t)record, totals.channel, totals.first * inverse, false);
        store_total(a->sums + 2 * (size_t)record + columns->channels, totals.channel, totals.second, false);
    }
}

// From those sums: each set's means, and each channel's dgamma and dbeta.
DEVICE_FUNCTION void group_means_kernel(const GroupNormBackwardArguments *a) {
    const GroupNormBackwardOp *op = &a->op;
    const uint32_t channels = (uint32_t)op->shape.shape.c, groups = (uint32_t)op->shape.groups, run = a->run.value;
    const uint32_t records = (uint32_t)op->shape.batch, sets = records * groups;
    const float share = 1.0F / (float)(run * shape_pixels(op->shape.shape));
    EACH_TEAM_ITEM(item, sets, a->team) {
        const uint32_t set = lesser(item, sets - 1), first = set % groups * run;
        const float *sums = a->sums + 2 * (size_t)(set / groups) * channels;
        float products = 0.0F, sum = 0.0F;
        for (uint32_t c = first + team_member(a->team); c < first + run; c += a->team) {
            const float gamma = op->gamma ? op->gamma[c] : 1.0F;
            products += sums[c] * gamma;
            sum += sums[channels + c] * gamma;
        }
        products = team_sum(products, a->team);
        sum = team_sum(sum, a->team);
        if (item == set && team_member(a->team) == 0) {
            a->means[2 * (size_t)set] = sum * share;
            a->means[2 * (size_t)set + 1] = products * share;
        }
    }
    EACH_TEAM_ITEM(item, 2 * channels, RECORDS_TEAM) {
        float sum = 0.0F;
        for (uint32_t n = team_member(RECORDS_TEAM); item < 2 * channels && n < records; n += RECORDS_TEAM)
            sum += a->sums[2 * (size_t)n * channels + item];
        sum = team_sum(sum, RECORDS_TEAM);
        if (item < 2 * channels && team_member(RECORDS_TEAM) == 0)
            store_total(item < channels ? op->dgamma : op->dbeta, item % channels, sum, op->accumulate);
    }
}

// dx = dy · scale - offset - (x - mean) · tilt
DEVICE_FUNCTION void group_norm_backward_kernel(const GroupNormBackwardArguments *a, Lanes lanes) {
    const GroupNormBackwardOp *op = &a->op;
    const Columns *columns = &a->columns;
    const Column column = column_of(columns, lanes);
    const uint32_t origin = set_origin(columns) + column.channel;
    const Pack mean = of_groups(op->statistics, 0, columns, column, a->run, lanes);
    const Pack inverse = of_groups(op->statistics, 1, columns, column, a->run, lanes);
    Pack scale = load_channels(op->gamma, column.channel, 1.0F, lanes);
    Pack offset = of_groups(a->means, 0, columns, column, a->run, lanes);
    Pack tilt = of_groups(a->means, 1, columns, column, a->run, lanes);
    EACH_LANE(i, lanes) {
        scale.at[i] *= inverse.at[i];
        offset.at[i] *= inverse.at[i];
        tilt.at[i] *= inverse.at[i] * inverse.at[i];
    }
    const uint32_t size = group_rows(2, lanes);
    EACH_ROW_GROUP(group, size, column, columns) {
        RawPack xs[LOADS_AT_ONCE / 2] = {{{0}}}, dys[LOADS_AT_ONCE / 2] = {{{0}}};
        EACH_ROW(r, row, group, size, column, columns, false) {
            xs[r] = fetch(op->x, origin + row * columns->channels, lanes);
            dys[r] = fetch(op->dy, origin + row * columns->channels, lanes);
        }
        EACH_ROW(r, row, group, size, column, columns, false) {
            const Pack x = widen(xs[r], lanes);
            Pack g = widen(dys[r], lanes);
            EACH_LANE(i, lanes)
                g.at[i] = g.at[i] * scale.at[i] - offset.at[i] - (x.at[i] - mean.at[i]) * tilt.at[i];
            store(op->dx, origin + row * columns->channels, g, lanes);
        }
    }
}
