// Products of bf16 factors, summed in fp32. One instruction multiplies two steps along the depth, whose factors lie as
// a pair in the place of one float. Step r of a run is paired with step r + half, so packing needs no shuffles.
//
// The AVX-512 level uses AVX512-BF16. The others spell its two instructions out, which serves the tests.
#include "cpu/kernels/product.h"
#include "cpu/kernels/tasks.h"

#ifdef __AVX512BF16__

INLINE Vec pair_up(Vec low, Vec high) {
    const IntVec halves = lane_numbers() | (lane_numbers() + 16) << 16;
    return (Vec)_mm512_permutexvar_epi16((__m512i)halves, (__m512i)_mm512_cvtne2ps_pbh(high, low));
}

INLINE Vec add_product(Vec a, Vec b, Vec sum) {
    return _mm512_dpbf16_ps(sum, (__m512bh)a, (__m512bh)b);
}

#else

// To the nearest, and of two the even one. A NaN stays one.
INLINE BitVec round_to_bf16(Vec x) {
    const BitVec bits = (BitVec)x;
    return (BitVec)choose(x <= INFINITY, (Vec)(bits + 0x7fff + (bits >> 16 & 1)), (Vec)(bits | 0x400000)) & 0xffff0000;
}

INLINE Vec pair_up(Vec low, Vec high) {
    return (Vec)(round_to_bf16(low) >> 16 | round_to_bf16(high));
}

INLINE Vec add_product(Vec a, Vec b, Vec sum) {
    sum = multiply_add((Vec)((BitVec)a & 0xffff0000), (Vec)((BitVec)b & 0xffff0000), sum);
    return multiply_add((Vec)((BitVec)a << 16), (Vec)((BitVec)b << 16), sum);
}

#endif

INLINE Vec broadcast(const float *pair) {
    uint32_t bits;
    memcpy(&bits, pair, sizeof bits);
    return (Vec)((BitVec){0} + bits);
}

#include "cpu/kernels/product_tiles.h"

// `high` has only `highs` floats; zeros stand for the rest.
INLINE void pair_floats(float *to, const float *low, const float *high, size_t count, size_t highs) {
    for (size_t i = 0; i < count; i += LANES) {
        const Vec partner = i < highs ? load_up_to(high + i, highs - i) : splat(0);
        store_up_to(to + i, pair_up(load_up_to(low + i, count - i), partner), count - i);
    }
}

static size_t a_row(const Product *p, size_t row) {
    return p->a_rows ? p->a_rows[row] : row * p->a_stride;
}

// For an A whose runs lie side by side: each row becomes `stride` pairs.
static void pair_along_rows(const Product *p, size_t half, float *to, size_t stride) {
    for (size_t row = 0; row < p->rows; row++)
        for (size_t segment = 0; segment < p->segment_count; segment++) {
            const float *run = p->a + a_row(p, row) + p->segments[segment];
            pair_floats(to + row * stride + segment * half, run, run + half, half, p->run - half);
        }
}

// For any other: each step becomes `stride` pairs, one for each row. Neighbouring rows mostly lie side by side.
static void pair_across_rows(const Product *p, size_t half, float *to, size_t stride) {
    for (size_t row = 0, count; row < p->rows; row += count) {
        for (count = 1; row + count < p->rows && a_row(p, row + count) == a_row(p, row) + count;)
            count++;
        for (size_t segment = 0; segment < p->segment_count; segment++)
            for (size_t r = 0; r < half; r++) {
                const float *low = p->a + a_row(p, row) + p->segments[segment] + r * p->a_step;
                const bool paired = r + half < p->run;
                pair_floats(to + (segment * half + r) * stride + row, low, paired ? low + half * p->a_step : low, count,
                            paired ? count : 0);
            }
    }
}

static void pair_panels(const Product *p, size_t half, float *to) {
    const size_t width = panel_width(p->columns);
    for (size_t column = 0; column < p->columns; column += PANEL) {
        const size_t count = round_up(min_size(p->columns - column, PANEL), LANES);
        for (size_t segment = 0; segment < p->segment_count; segment++) {
            const float *low = p->b + column / PANEL * p->b_panel +
                               (p->b_segments ? p->b_segments[segment] : segment * p->run * p->b_stride);
            for (size_t r = 0; r < half; r++, to += width, low += p->b_stride) {
                const bool paired = r + half < p->run;
                pair_floats(to, low, paired ? low + half * p->b_stride : low, count, paired ? count : 0);
            }
        }
    }
}

static size_t a_floats(size_t rows, size_t depth) {
    return max_size(rows * odd_stride(depth), depth * odd_stride(rows));
}

size_t pairs_floats(size_t rows, size_t columns, size_t segment_count, size_t run) {
    const size_t depth = segment_count * divide_up(run, 2);
    return a_floats(rows, depth) + packed_floats(depth, columns);
}

void multiply_bf16(const Product *product) {
    const size_t half = divide_up(product->run, 2), depth = product->segment_count * half;
    const bool along = product->a_step == 1;
    float *b = product->pairs + a_floats(product->rows, depth);
    Product paired = *product;
    paired.run = depth;
    paired.segment_count = 1;
    paired.segments = (const uint32_t[]){0};
    paired.a = product->pairs;
    paired.a_rows = paired.b_segments = NULL;
    paired.a_stride = along ? odd_stride(depth) : 1;
    paired.a_step = along ? 1 : odd_stride(product->rows);
    paired.b = b;
    paired.b_stride = panel_width(product->columns);
    paired.b_panel = depth * paired.b_stride;
    if (along)
        pair_along_rows(product, half, product->pairs, paired.a_stride);
    else
        pair_across_rows(product, half, product->pairs, paired.a_step);
    pair_panels(product, half, b);
    multiply_tiles(&paired);
}
