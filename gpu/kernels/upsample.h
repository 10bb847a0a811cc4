// Resizing and its gradient. Each thread gathers a pack of the result.
#pragma once

#include "gpu/kernels/packs.h"

DEVICE_FUNCTION void mix_into(Pack *low, Pack high, float share) {
    UNROLL
    for (uint32_t i = 0; i < PACK; i++) // of a fixed length, as in `widen`
        low->at[i] = (1.0F - share) * low->at[i] + share * high.at[i];
}

DEVICE_FUNCTION Pack tap_row(const UpsampleArguments *a, Place out, uint32_t row, UpsampleTap column, Lanes lanes) {
    Pack y = load(a->from, index_in(a->from_shape, out.n, row, column.low, out.c), lanes);
    if (column.high != column.low)
        mix_into(&y, load(a->from, index_in(a->from_shape, out.n, row, column.high, out.c), lanes), column.share);
    return y;
}

DEVICE_FUNCTION void upsample_kernel(const UpsampleArguments *a, Lanes lanes) {
    EACH_ITEM(uint32_t, index, a->extent.count, lanes.width) {
        const Place out = place_of(index, &a->extent);
        const UpsampleTap row = upsample_tap(a->rows, out.y), column = upsample_tap(a->columns, out.x);
        Pack y = tap_row(a, out, row.low, column, lanes);
        if (row.high != row.low)
            mix_into(&y, tap_row(a, out, row.high, column, lanes), row.share);
        store(a->to, index, y, lanes);
    }
}

DEVICE_FUNCTION void add_weighted(Pack *sum, Pack value, UpsampleAxis axis, uint32_t output, uint32_t input,
                                  Lanes lanes) {
    const float weight = axis.blends ? upsample_weight(upsample_tap(axis, output), input) : 1.0F;
    EACH_LANE(i, lanes)
        sum->at[i] += weight * value.at[i];
}

DEVICE_FUNCTION void upsample_backward_kernel(const UpsampleArguments *a, Lanes lanes) {
    EACH_ITEM(uint32_t, index, a->extent.count, lanes.width) {
        const Place in = place_of(index, &a->extent);
        const UpsampleRun rows = upsample_readers(a->rows, in.y), columns = upsample_readers(a->columns, in.x);
        Pack sum = pack_of(0.0F);
        for (uint32_t y = rows.first; y < rows.end; y++) {
            Pack line = pack_of(0.0F);
            for (uint32_t x = columns.first; x < columns.end; x++)
                add_weighted(&line, load(a->from, index_in(a->from_shape, in.n, y, x, in.c), lanes), a->columns, x,
                             in.x, lanes);
            add_weighted(&sum, line, a->rows, y, in.y, lanes);
        }
        store(a->to, index, sum, lanes);
    }
}
