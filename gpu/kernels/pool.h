// Pooling. Both directions gather, so that no two threads write one element.
#pragma once

#include "gpu/kernels/activations.h"
#include "gpu/kernels/columns.h"

// A window along one axis: where it starts in the padded image, and its pixels [first, end) in the image itself.
typedef struct {
    uint32_t start, first, end;
    uint32_t counted; // by an average
} Window;

DEVICE_FUNCTION Window window_of(uint32_t output, size_t kernel, size_t stride, size_t pad, size_t size, size_t pad_end,
                                 bool skips_padding) {
    const uint32_t start = output * (uint32_t)stride;
    const uint32_t reach = start + (uint32_t)kernel;
    const uint32_t first = excess(start, (uint32_t)pad), end = lesser(reach - (uint32_t)pad, (uint32_t)size);
    const uint32_t padded = lesser(reach, (uint32_t)(pad + size + pad_end)) - start;
    const Window window = {start, first, end, skips_padding ? end - first : padded};
    return window;
}

DEVICE_FUNCTION Window row_window(const PoolShape *shape, uint32_t y) {
    return window_of(y, shape->kernel.h, shape->stride.h, shape->pad.h, shape->in.h, shape->pad_end.h,
                     shape->skips_padding);
}

DEVICE_FUNCTION Window column_window(const PoolShape *shape, uint32_t x) {
    return window_of(x, shape->kernel.w, shape->stride.w, shape->pad.w, shape->in.w, shape->pad_end.w,
                     shape->skips_padding);
}

DEVICE_FUNCTION uint32_t window_place(const PoolShape *shape, Window rows, Window columns, uint32_t y, uint32_t x) {
    return (y + (uint32_t)shape->pad.h - rows.start) * (uint32_t)shape->kernel.w +
           (x + (uint32_t)shape->pad.w - columns.start);
}

typedef struct {
    uint32_t at[PACK];
} Winners;

DEVICE_FUNCTION void store_winners(uint16_t *to, Winners winners, Lanes lanes) {
    const uint32_t *w = winners.at;
    if (lanes.width == 1)
        *to = (uint16_t)w[0];
    else
        store_words(to, w[0] | w[1] << 16, w[2] | w[3] << 16, w[4] | w[5] << 16, w[6] | w[7] << 16);
}

DEVICE_FUNCTION Winners load_winners(const uint16_t *from, Lanes lanes) {
    Winners winners = {{0}};
    if (lanes.width == 1) {
        winners.at[0] = *from;
    } else {
        const uint4 bits = *(const uint4 *)from;
        const uint32_t words[4] = {bits.x, bits.y, bits.z, bits.w};
        EACH_LANE(i, lanes)
            winners.at[i] = i % 2 ? words[i / 2] >> 16 : words[i / 2] & 0xffffU;
    }
    return winners;
}

DEVICE_FUNCTION void pool_kernel(const PoolArguments *a, Lanes lanes) {
    const PoolOp *op = &a->op;
    const PoolShape *shape = &op->shape;
    EACH_ITEM(uint32_t, index, a->extent.count, lanes.width) {
        const Place out = place_of(index, &a->extent);
        const Pack scale = load_channels(op->scale, out.c, 1.0F, lanes);
        const Pack shift = load_channels(op->shift, out.c, 0.0F, lanes);
        const Window rows = row_window(shape, out.y);
        const Window columns = column_window(shape, out.x);
        const float share = 1.0F / (float)(rows.counted * columns.counted);
        Pack result = pack_of(shape->average ? 0.0F : -INFINITY);
        Winners winners = {{0}};
        EACH_LANE(i, lanes)
            winners.at[i] = window_place(shape, rows, columns, rows.first, columns.first);
        for (uint32_t y = rows.first; y < rows.end; y++)
            for (uint32_t x = columns.first; x < columns.end; x++) {
                Pack value = load(op->x, index_in(shape->in, out.n, y, x, out.c), lanes);
                const uint32_t place = window_place(shape, rows, columns, y, x);
                if (shape->average) {
                    EACH_LANE(i, lanes)
                        result.at[i] += value.at[i] * share;
                    continue;
                }
                EACH_LANE(i, lanes)
                    value.at[i] = fmaf(value.at[i], scale.at[i], shift.at[i]);
                if (!activation_is_relu_like(op->activation))
                    value = activation_value(op->activation, value, lanes);
                EACH_LANE(i, lanes) {
                    const bool wins = !(value.at[i] <= result.at[i]) && !isnan(result.at[i]);
                    result.at[i] = wins ? value.at[i] : result.at[i];
                    winners.at[i] = wins ? place : winners.at[i];
                }
            }
        EACH_LANE(i, lanes) {
            if (op->activation.kind == ACTIVATION_RELU && !(result.at[i] > 0.0F))
                winners.at[i] = POOL_NO_WINNER;
            result.at[i] = leaky_relu(result.at[i], activation_slope(op->activation));
        }
        store(op->y, index, result, lanes);
        if (op->winners)
            store_winners(op->winners + index, winners, lanes);
    }
}

// The first window that reaches the padded image's pixel.
DEVICE_FUNCTION uint32_t first_window(uint32_t padded, size_t kernel, Divisor stride) {
    return quotient(excess(padded + stride.value, (uint32_t)kernel), stride);
}

// The sum over the windows that hold the pixel.
DEVICE_FUNCTION Pack gather_gradient(const PoolBackwardArguments *a, Place in, Lanes lanes) {
    const PoolShape *shape = &a->op.shape;
    const uint32_t padded_y = in.y + (uint32_t)shape->pad.h;
    const uint32_t padded_x = in.x + (uint32_t)shape->pad.w;
    const uint32_t end_y = lesser(quotient(padded_y, a->stride_h) + 1, (uint32_t)shape->out.h);
    const uint32_t end_x = lesser(quotient(padded_x, a->stride_w) + 1, (uint32_t)shape->out.w);
    Pack dx = pack_of(0.0F);
    for (uint32_t y = first_window(padded_y, shape->kernel.h, a->stride_h); y < end_y; y++)
        for (uint32_t x = first_window(padded_x, shape->kernel.w, a->stride_w); x < end_x; x++) {
            const uint32_t source = index_in(shape->out, in.n, y, x, in.c);
            const Pack dy = load(a->op.dy, source, lanes);
            const Window rows = row_window(shape, y);
            const Window columns = column_window(shape, x);
            if (shape->average) {
                const float share = 1.0F / (float)(rows.counted * columns.counted);
                EACH_LANE(i, lanes)
                    dx.at[i] += dy.at[i] * share;
            } else {
                const Winners winners = load_winners(a->op.winners + source, lanes);
                const uint32_t place = window_place(shape, rows, columns, in.y, in.x);
                EACH_LANE(i, lanes)
                    dx.at[i] += winners.at[i] == place ? dy.at[i] : 0.0F;
            }
        }
    return dx;
}

DEVICE_FUNCTION void pool_backward_kernel(const PoolBackwardArguments *a, Lanes lanes) {
    const Column column = column_of(&a->columns, lanes);
    Pack sum = pack_of(0.0F);
    EACH_ROW_GROUP(row, 1, column, &a->columns) {
        const uint32_t index = row * a->columns.channels + column.channel;
        const Pack dx = gather_gradient(a, place_of(index, &a->extent), lanes);
        store(a->op.dx, index, dx, lanes);
        EACH_LANE(i, lanes)
            sum.at[i] += dx.at[i];
    }
    if (!a->op.dbias)
        return;
    const Totals totals = total_of_grid(&a->summing, &a->columns, sum, pack_of(0.0F), lanes);
    if (totals.mine)
        store_total(a->op.dbias, totals.channel, totals.first, a->op.accumulate);
}
