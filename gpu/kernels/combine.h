// Sums, products and maxima of two tensors that broadcast.
#pragma once

#include "gpu/kernels/columns.h"
#include "gpu/kernels/teams.h"

DEVICE_FUNCTION Pack load_repeated(const Repeated *operand, Place place, Lanes lanes) {
    const uint32_t pixel = place.n * operand->n + place.y * operand->y + place.x * operand->x;
    return operand->one_channel ? pack_of(load_one(operand->tensor, pixel, lanes.bf16))
                                : load(operand->tensor, pixel + place.c, lanes);
}

DEVICE_FUNCTION bool outranks(float b, float a) {
    return !(b <= a) && !isnan(a);
}

DEVICE_FUNCTION void combine_kernel(const CombineArguments *s, Lanes lanes) {
    EACH_ITEM(uint32_t, index, s->extent.count, lanes.width) {
        const Place place = place_of(index, &s->extent);
        Pack y = load_repeated(&s->a, place, lanes);
        const Pack b = load_repeated(&s->b, place, lanes);
        EACH_LANE(i, lanes)
            y.at[i] = s->kind == COMBINE_SUM       ? fmaf(y.at[i], s->a.factor, b.at[i] * s->b.factor)
                      : s->kind == COMBINE_PRODUCT ? y.at[i] * b.at[i]
                      : outranks(b.at[i], y.at[i]) ? b.at[i]
                                                   : y.at[i];
        store(s->y, index, y, lanes);
    }
}

// For one pack of outputs: stores the gradient of `other`, and adds that of `summed` to *sum.
DEVICE_FUNCTION void share_gradient(const CombineGradients *g, uint32_t index, Pack other, Pack summed, Pack dy,
                                    Pack *sum, Lanes lanes) {
    EACH_LANE(i, lanes) {
        const float given = dy.at[i];
        if (g->kind == COMBINE_MAX) {
            const bool wins =
                g->summed_is_a ? !outranks(other.at[i], summed.at[i]) : outranks(summed.at[i], other.at[i]);
            sum->at[i] += wins ? given : 0.0F;
            dy.at[i] = wins ? 0.0F : given;
        } else {
            sum->at[i] += given * (g->kind == COMBINE_SUM ? g->summed.factor : other.at[i]);
            dy.at[i] = given * (g->kind == COMBINE_SUM ? g->other.factor : summed.at[i]);
        }
    }
    if (g->dother)
        store(g->dother, index, dy, lanes);
}

// A team sums the repeats of one pack of `summed`, or of one element if that has one channel.
DEVICE_FUNCTION void combine_backward_kernel(const CombineBackwardArguments *s, Lanes lanes) {
    const CombineGradients *g = &s->gradients;
    const uint32_t width = g->summed.one_channel ? 1 : lanes.width;
    EACH_TEAM_ITEM(item, s->summed.count / width, s->team) {
        const bool exists = item * width < s->summed.count;
        const Place own = place_of(exists ? item * width : 0, &s->summed);
        const Pack summed = g->summed.tensor ? load_repeated(&g->summed, own, lanes) : pack_of(0.0F);
        const uint32_t step = g->summed.one_channel ? lanes.width : 1;
        Pack sum = pack_of(0.0F);
        for (uint32_t i = team_member(s->team) * step; exists && i < s->repeats.count; i += s->team * step) {
            const Place offset = place_of(i, &s->repeats);
            const Place place = {own.n, own.y + offset.y, own.x + offset.x, own.c + offset.c};
            const uint32_t index = index_in(s->out, place.n, place.y, place.x, place.c);
            const Pack other = g->other.tensor ? load_repeated(&g->other, place, lanes) : pack_of(0.0F);
            share_gradient(g, index, other, summed, load(g->dy, index, lanes), &sum, lanes);
        }
        if (g->summed.one_channel) {
            const float total = team_sum(sum_of_lanes(sum, lanes), s->team);
            if (exists && team_member(s->team) == 0)
                store_one(g->dsummed, item, total, lanes.bf16);
        } else if (exists) {
            store(g->dsummed, item * width, sum, lanes);
        }
    }
}

// `summed` has a value for each record and channel, and `other` has the output's shape: squeeze-and-excite.
DEVICE_FUNCTION void combine_sums_kernel(const CombineSumsArguments *s, Lanes lanes) {
    const CombineGradients *g = &s->gradients;
    const Columns *columns = &s->columns;
    const Column column = column_of(columns, lanes);
    const uint32_t record = block_set(columns) * columns->channels, origin = record * columns->rows + column.channel;
    const Pack summed = g->summed.tensor ? load(g->summed.tensor, record + column.channel, lanes) : pack_of(0.0F);
    Pack sum = pack_of(0.0F);
    const uint32_t size = group_rows(2, lanes);
    EACH_ROW_GROUP(group, size, column, columns) {
        RawPack other[LOADS_AT_ONCE / 2] = {{{0}}}, dy[LOADS_AT_ONCE / 2] = {{{0}}};
        EACH_ROW(r, row, group, size, column, columns, false) {
            dy[r] = fetch(g->dy, origin + row * columns->channels, lanes);
            if (g->other.tensor)
                other[r] = fetch(g->other.tensor, origin + row * columns->channels, lanes);
        }
        EACH_ROW(r, row, group, size, column, columns, false)
            share_gradient(g, origin + row * columns->channels, widen(other[r], lanes), summed, widen(dy[r], lanes),
                           &sum, lanes);
    }
    const Totals totals = total_of_grid(&s->summing, columns, sum, pack_of(0.0F), lanes);
    if (totals.mine)
        store_one(g->dsummed, record + totals.channel, (float)totals.first, lanes.bf16);
}
