// Kernels that work by channel: batch norm, and a convolution's epilogue and bias gradient.
#pragma once

#include "gpu/kernels/activations.h"
#include "gpu/kernels/columns.h"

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

typedef struct {
    float mean, variance, inverse_deviation, scale, shift;
} Coefficients;

DEVICE_FUNCTION Coefficients coefficients_of(const NormPrepareOp *op, size_t c) {
    Coefficients k;
    k.mean = op->moments ? op->moments[c] : op->running_mean[c];
    k.variance = op->moments ? op->moments[op->channels + c] : op->running_variance[c];
    k.inverse_deviation = 1.0F / sqrtf(k.variance + op->epsilon);
    k.scale = (op->gamma ? op->gamma[c] : 1.0F) * k.inverse_deviation;
    k.shift = fmaf((op->input_bias ? op->input_bias[c] : 0.0F) - k.mean, k.scale, op->beta ? op->beta[c] : 0.0F);
    return k;
}

// It writes nothing that coefficients_of reads, so other threads may call that meanwhile.
DEVICE_FUNCTION void norm_prepare_kernel(const NormPrepareOp *op) {
    EACH_ITEM(size_t, c, op->channels, 1) {
        const Coefficients k = coefficients_of(op, c);
        if (op->moments)
            track_statistics(op, c, k.mean, k.variance);
        op->coefficients[NORM_MEAN * op->channels + c] = k.mean;
        op->coefficients[NORM_INVERSE_DEVIATION * op->channels + c] = k.inverse_deviation;
        op->coefficients[NORM_SCALE * op->channels + c] = k.scale;
        op->coefficients[NORM_SHIFT * op->channels + c] = k.shift;
    }
}

// Rows in a group, where the activation is not ReLU-like. Such a function is long, so it is unrolled less.
enum { SHORT_GROUP_ROWS = 2 };

// Applies such a function to the input as it would be stored, so that y can be computed again from that.
DEVICE_FUNCTION Pack activate_as_stored(const AffineArguments *a, uint32_t index, Pack x, Lanes lanes) {
    if (a->preactivation)
        store(a->preactivation, index, x, lanes);
    if (lanes.bf16)
        EACH_LANE(i, lanes)
            x.at[i] = float_of_bits(narrow_pair(0.0F, x.at[i]));
    return activation_value(a->activation, x, lanes);
}

// The loop of affine_kernel. `relu_like` is a constant, here and below. With it `adds` is one too, so that without a
// residual twice as many rows are loaded at once.
DEVICE_FUNCTION void affine_rows(const AffineArguments *a, Column column, Pack scale, Pack shift, bool adds,
                                 bool relu_like, Lanes lanes) {
    const float slope = relu_like ? activation_slope(a->activation) : 1.0F;
    const Columns *columns = &a->columns;
    const Pack residual_scale = load_channels(adds ? a->residual_scale : NULL, column.channel, 1.0F, lanes);
    const Pack residual_shift = load_channels(adds ? a->residual_shift : NULL, column.channel, 0.0F, lanes);
    const uint32_t x_first =
        column.channel / a->x_channels * columns->rows * a->x_channels + column.channel % a->x_channels;
    const uint32_t size = relu_like ? group_rows(adds ? 2 : 1, lanes) : SHORT_GROUP_ROWS;
    EACH_ROW_GROUP(group, size, column, columns) {
        RawPack x[LOADS_AT_ONCE] = {{{0}}};
        RawPack residual[LOADS_AT_ONCE] = {{{0}}};
        EACH_ROW(r, row, group, size, column, columns, false) {
            x[r] = fetch(a->x, x_first + row * a->x_channels, lanes);
            if (adds)
                residual[r] = fetch(a->residual, row * columns->channels + column.channel, lanes);
        }
        EACH_ROW(r, row, group, size, column, columns, false) {
            const uint32_t index = row * columns->channels + column.channel;
            const Pack term = widen(residual[r], lanes);
            Pack y = widen(x[r], lanes);
            uint32_t signs = 0;
            EACH_LANE(i, lanes) {
                y.at[i] = fmaf(y.at[i], scale.at[i], shift.at[i]);
                if (adds)
                    y.at[i] += fmaf(term.at[i], residual_scale.at[i], residual_shift.at[i]);
                signs |= y.at[i] > 0.0F ? 1U << i : 0;
                y.at[i] = leaky_relu(y.at[i], slope);
            }
            store(a->y, index, relu_like ? y : activate_as_stored(a, index, y, lanes), lanes);
            if (lanes.width == PACK && a->signs)
                a->signs[index / PACK] = (uint8_t)signs;
        }
    }
}

DEVICE_FUNCTION void affine_kernel(const AffineArguments *a, Lanes lanes) {
    const Column column = column_of(&a->columns, lanes);
    Pack scale = load_channels(a->scale, column.channel, 1.0F, lanes);
    Pack shift = load_channels(a->shift, column.channel, 0.0F, lanes);
    if (a->prepare.channels) {
        EACH_LANE(i, lanes) {
            const Coefficients k = coefficients_of(&a->prepare, column.channel + i);
            scale.at[i] = k.scale;
            shift.at[i] = k.shift;
        }
        norm_prepare_kernel(&a->prepare);
    }
    if (!activation_is_relu_like(a->activation))
        affine_rows(a, column, scale, shift, a->residual != NULL, false, lanes);
    else if (a->residual)
        affine_rows(a, column, scale, shift, true, true, lanes);
    else
        affine_rows(a, column, scale, shift, false, true, lanes);
}

// A value near each channel's mean: the mean of four scattered rows. Sums about it keep the variance's digits.
DEVICE_FUNCTION Pack pivot_of(const ColumnSumsArguments *a, uint32_t channel, Lanes lanes) {
    Pack rows[4];
    UNROLL
    for (uint32_t r = 0; r < 4; r++) {
        const uint32_t row = multiply_high(a->columns.rows, (r + 1) * 0x9e3779b9U);
        rows[r] = load(a->x, set_origin(&a->columns) + row * a->columns.channels + channel, lanes);
    }
    EACH_LANE(i, lanes)
        rows[0].at[i] = 0.25F * ((rows[0].at[i] + rows[1].at[i]) + (rows[2].at[i] + rows[3].at[i]));
    return rows[0];
}

DEVICE_FUNCTION void store_moments(const ColumnSumsArguments *a, Totals totals, bool bf16) {
    const double offset = totals.first / a->columns.rows;
    const double variance = totals.second / a->columns.rows - offset * offset;
    float *moments = a->moments + 2 * (size_t)block_set(&a->columns) * a->columns.channels;
    moments[totals.channel] = (float)(pivot_of(a, totals.channel, lanes_of(bf16, 1)).at[0] + offset);
    moments[a->columns.channels + totals.channel] = variance < 0.0 ? 0.0F : (float)variance;
}

DEVICE_FUNCTION void column_sums_kernel(const ColumnSumsArguments *a, Lanes lanes) {
    const Columns *columns = &a->columns;
    const Column column = column_of(columns, lanes);
    const Pack pivot = a->moments ? pivot_of(a, column.channel, lanes) : pack_of(0.0F);
    Pack sum = pack_of(0.0F);
    Pack squares = pack_of(0.0F);
    const uint32_t origin = set_origin(columns) + column.channel;
    const uint32_t size = group_rows(1, lanes);
    EACH_ROW_GROUP(group, size, column, columns) {
        RawPack words[LOADS_AT_ONCE] = {{{0}}};
        EACH_ROW(r, row, group, size, column, columns, true)
            words[r] = fetch(a->x, origin + row * columns->channels, lanes);
        EACH_ROW(r, row, group, size, column, columns, true) {
            const Pack x = widen(words[r], lanes);
            EACH_LANE(i, lanes) {
                const float distance = x.at[i] - pivot.at[i];
                sum.at[i] += distance;
                squares.at[i] += distance * distance;
            }
        }
    }
    const Totals totals = total_of_grid(&a->summing, columns, sum, squares, lanes);
    if (totals.mine && a->moments)
        store_moments(a, totals, lanes.bf16);
    else if (totals.mine && a->means)
        store_one(a->means, block_set(columns) * columns->channels + totals.channel,
                  (float)(totals.first / columns->rows), lanes.bf16);
    else if (totals.mine)
        store_total(a->sums, totals.channel, totals.first, a->accumulate);
}

DEVICE_FUNCTION Pack coefficient(const NormBackwardArguments *a, size_t row, Column column, Lanes lanes) {
    return load_channels(a->op.coefficients + row * a->columns.channels, column.channel, 0.0F, lanes);
}

// What the backward pass reads of one row.
typedef struct {
    RawPack x, dy;
    uint32_t signs;
} BackwardRow;

DEVICE_FUNCTION BackwardRow fetch_backward(const NormBackwardOp *op, uint32_t index, Lanes lanes) {
    const BackwardRow row = {fetch(op->x, index, lanes), fetch(op->dy, index, lanes),
                             lanes.width == PACK && op->signs ? op->signs[index / PACK] : 0U};
    return row;
}

// dy · activation'. From x, the activation's input is computed exactly as affine_kernel computed it.
DEVICE_FUNCTION Pack gradient_of(const NormBackwardOp *op, const BackwardRow *row, uint32_t index, Pack scale,
                                 Pack shift, bool relu_like, Lanes lanes) {
    Pack dy = widen(row->dy, lanes);
    Pack saved = op->saved ? load(op->saved, index, lanes) : widen(row->x, lanes);
    if (!op->saved)
        EACH_LANE(i, lanes)
            saved.at[i] = fmaf(saved.at[i], scale.at[i], shift.at[i]);
    if (!relu_like) {
        if (!op->saved && activation_need(op->activation) == NEEDS_OUTPUT)
            saved = activation_value(op->activation, saved, lanes);
        return activation_gradient(op->activation, saved, dy, lanes);
    }
    const float slope = activation_slope(op->activation);
    EACH_LANE(i, lanes)
        dy.at[i] *= (op->signs ? (row->signs >> i & 1) != 0 : saved.at[i] > 0.0F) ? 1.0F : slope;
    return dy;
}

// Σ g and Σ g·u; also writes dresidual = g, which the second pass then reads in place of dy and the signs.
DEVICE_FUNCTION void norm_sums_rows(const NormBackwardArguments *a, Pack *sum, Pack *products, bool relu_like,
                                    Lanes lanes) {
    const Columns *columns = &a->columns;
    const Column column = column_of(columns, lanes);
    const Pack mean = coefficient(a, NORM_MEAN, column, lanes);
    const Pack scale = coefficient(a, NORM_SCALE, column, lanes);
    const Pack shift = coefficient(a, NORM_SHIFT, column, lanes);
    const uint32_t size = relu_like ? group_rows(2, lanes) : SHORT_GROUP_ROWS;
    EACH_ROW_GROUP(group, size, column, columns) {
        BackwardRow rows[LOADS_AT_ONCE / 2] = {{{{0}}, {{0}}, 0}};
        EACH_ROW(r, row, group, size, column, columns, true)
            rows[r] = fetch_backward(&a->op, row * columns->channels + column.channel, lanes);
        EACH_ROW(r, row, group, size, column, columns, true) {
            const uint32_t index = row * columns->channels + column.channel;
            const Pack x = widen(rows[r].x, lanes);
            const Pack g = gradient_of(&a->op, &rows[r], index, scale, shift, relu_like, lanes);
            if (a->op.dresidual)
                store(a->op.dresidual, index, g, lanes);
            EACH_LANE(i, lanes) {
                sum->at[i] += g.at[i];
                products->at[i] += g.at[i] * (x.at[i] - mean.at[i]);
            }
        }
    }
}

DEVICE_FUNCTION void norm_sums_kernel(const NormBackwardArguments *a, Lanes lanes) {
    const Columns *columns = &a->columns;
    Pack sum = pack_of(0.0F), products = pack_of(0.0F);
    if (activation_is_relu_like(a->op.activation))
        norm_sums_rows(a, &sum, &products, true, lanes);
    else
        norm_sums_rows(a, &sum, &products, false, lanes);
    const Totals totals = total_of_grid(&a->summing, columns, sum, products, lanes);
    if (!totals.mine)
        return;
    const uint32_t c = totals.channel;
    const double dgamma = totals.second * a->op.coefficients[NORM_INVERSE_DEVIATION * columns->channels + c];
    store_total(a->op.dbeta, c, totals.first, a->op.accumulate);
    store_total(a->op.dgamma, c, dgamma, a->op.accumulate);
    store_total(a->means, c, totals.first / columns->rows, false);
    store_total(a->means, columns->channels + c, dgamma / columns->rows, false);
}

// Its activation is ReLU-like: norm_sums has applied any other.
DEVICE_FUNCTION void norm_backward_kernel(const NormBackwardArguments *a, Lanes lanes) {
    const Columns *columns = &a->columns;
    const Column column = column_of(columns, lanes);
    const Pack mean = coefficient(a, NORM_MEAN, column, lanes);
    const Pack scale = coefficient(a, NORM_SCALE, column, lanes);
    const Pack shift = coefficient(a, NORM_SHIFT, column, lanes);
    const Pack mean_g = load_channels(a->means, column.channel, 0.0F, lanes);
    const Pack mean_gu = load_channels(a->means, columns->channels + column.channel, 0.0F, lanes);
    Pack tilt = coefficient(a, NORM_INVERSE_DEVIATION, column, lanes);
    EACH_LANE(i, lanes)
        tilt.at[i] *= mean_gu.at[i];
    const uint32_t size = group_rows(2, lanes);
    EACH_ROW_GROUP(group, size, column, columns) {
        BackwardRow rows[LOADS_AT_ONCE / 2] = {{{{0}}, {{0}}, 0}};
        EACH_ROW(r, row, group, size, column, columns, false)
            rows[r] = fetch_backward(&a->op, row * columns->channels + column.channel, lanes);
        EACH_ROW(r, row, group, size, column, columns, false) {
            const uint32_t index = row * columns->channels + column.channel;
            const Pack x = widen(rows[r].x, lanes);
            Pack g = gradient_of(&a->op, &rows[r], index, scale, shift, true, lanes);
            EACH_LANE(i, lanes)
                g.at[i] = scale.at[i] * (g.at[i] - mean_g.at[i] - (x.at[i] - mean.at[i]) * tilt.at[i]);
            store(a->op.dx, index, g, lanes);
        }
    }
}
