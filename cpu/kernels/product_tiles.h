// The register tiles of a Product, for product_fp32.c and product_bf16.c. Each defines two functions before it includes
// this: `broadcast`, which loads an element of A into all lanes, and `add_product`, which stands for a · b + sum.
#pragma once

#include "cpu/kernels/product.h"

// Narrow panels take more rows, to keep enough independent sums in flight.
enum { WIDE_ROWS = 6, NARROW_ROWS = 8, PLAIN_NARROW_ROWS = 12 };

INLINE bool is_narrow(size_t vectors) {
    return 2 * vectors <= PANEL_VECTORS;
}

// Steps along the depth between two rounds of prefetching, and the most lines in a round: memory delivers no faster.
enum { ROUND_STEPS = 16 * 4 / PANEL_VECTORS, ROUND_LINES = 24 };

static Prefetch start_prefetch(const Product *p, bool plain) {
    const size_t rest = divide_up(p->columns % PANEL, LANES), height = !is_narrow(rest) ? WIDE_ROWS
                                                                       : plain          ? PLAIN_NARROW_ROWS
                                                                                        : NARROW_ROWS;
    const size_t tiles = p->columns / PANEL * divide_up(p->rows, WIDE_ROWS) + (rest ? divide_up(p->rows, height) : 0);
    return prefetch_start(p->ahead, tiles * p->segment_count * divide_up(p->run, ROUND_STEPS), ROUND_LINES);
}

typedef Vec Sums[NARROW_ROWS][PANEL_VECTORS];

INLINE void sum_tile(const Product *p, Sums sums, const size_t height, const size_t vectors, const float *const *a,
                     const float *panel, Prefetch *prefetch) {
    const size_t a_step = p->a_step, b_stride = p->b_stride;
    const float *b = panel;
    for (size_t segment = 0; segment < p->segment_count; segment++) {
        if (p->b_segments)
            b = panel + p->b_segments[segment];
        size_t k = p->segments[segment];
        const size_t end = k + p->run * a_step;
        do {
            prefetch_round(prefetch);
            const size_t round_end = min_size(k + ROUND_STEPS * a_step, end);
            do {
                Vec weights[PANEL_VECTORS];
                UNROLL for (size_t v = 0; v < vectors; v++) weights[v] = load(b + v * LANES);
                UNROLL for (size_t i = 0; i < height; i++) {
                    const Vec value = broadcast(a[i] + k);
                    UNROLL for (size_t v = 0; v < vectors; v++) sums[i][v] = add_product(value, weights[v], sums[i][v]);
                }
                b += b_stride;
                k += a_step;
            } while (k != round_end);
        } while (k != end);
    }
}

// Rows past the end repeat the last one.
INLINE void row_offsets(size_t *offsets, const size_t height, size_t row, size_t rows, const uint32_t *table,
                        size_t stride) {
    const size_t last = min_size(row + height, rows) - 1;
    if (table) {
        UNROLL for (size_t i = 0; i < height; i++) offsets[i] = table[i + 1 < height ? row + i : last];
    } else {
        UNROLL for (size_t i = 0; i < height; i++) offsets[i] = (i + 1 < height ? row + i : last) * stride;
    }
}

// Statements in EACH_SUM see i, v and `left`, the columns from vector v on.
#define EACH_SUM(statement)                                     \
    UNROLL for (size_t i = 0; i < height; i++) {                \
        UNROLL for (size_t v = 0; v < vectors; v++) {           \
            const size_t left = v + 1 < vectors ? LANES : last; \
            (void)left;                                         \
            statement;                                          \
        }                                                       \
    }

// All loads precede all stores, so storing a repeated row twice is harmless.
INLINE void tile(const Product *p, const size_t height, const size_t vectors, const size_t last, size_t row,
                 size_t column, Prefetch *prefetch) {
    size_t offsets[NARROW_ROWS];
    const float *a[NARROW_ROWS];
    row_offsets(offsets, height, row, p->rows, p->a_rows, p->a_stride);
    UNROLL for (size_t i = 0; i < height; i++) a[i] = p->a + offsets[i];
    Sums sums;
    EACH_SUM(sums[i][v] = splat(0))
    sum_tile(p, sums, height, vectors, a, p->b + column / PANEL * p->b_panel, prefetch);

    float *c[NARROW_ROWS];
    row_offsets(offsets, height, row, p->rows, p->c_rows, p->c_stride);
    UNROLL for (size_t i = 0; i < height; i++) c[i] = p->c + offsets[i] + column;
    if (p->accumulate)
        EACH_SUM(sums[i][v] += load_up_to(c[i] + v * LANES, left))
    if (p->finish)
        FINISH_TILE(p->finish, EACH_SUM, sums[i][v], column + v * LANES, (size_t)(c[i] - p->c) + v * LANES, left);
    EACH_SUM(store_up_to(c[i] + v * LANES, sums[i][v], left))
}

// As EACH_SUM, with the `offset` in C. The empty asm, here and below, keeps a moving place in one register, where the
// compiler would spill one for each row.
#define EACH_PLAIN_SUM(statement)                                                               \
    {                                                                                           \
        size_t start = row * p->c_stride + column;                                              \
        UNROLL for (size_t i = 0; i < height; i++, start += c_stride) {                         \
            __asm__("" : "+r"(start));                                                          \
            UNROLL for (size_t v = 0; v < vectors; v++) {                                       \
                const size_t offset = start + v * LANES, left = v + 1 < vectors ? LANES : last; \
                (void)offset, (void)left;                                                       \
                statement;                                                                      \
            }                                                                                   \
        }                                                                                       \
    }

// For a product without tables. With little depth, `tile` would spend a third of its time on finding its rows. Here
// each pointer serves three of them.
INLINE void plain_tile(const Product *p, const size_t height, const size_t vectors, size_t last, size_t row,
                       size_t column, Prefetch *prefetch) {
    const size_t a_stride = p->a_stride, a_step = p->a_step, b_stride = p->b_stride, c_stride = p->c_stride;
    const float *a[PLAIN_NARROW_ROWS / 3], *b = p->b + column / PANEL * p->b_panel;
    UNROLL for (size_t i = 0; i < height; i += 3) a[i / 3] = p->a + (row + i) * a_stride;
    Vec sums[PLAIN_NARROW_ROWS][PANEL_VECTORS];
    EACH_SUM(sums[i][v] = splat(0))
    for (size_t to_go = p->run; to_go; to_go -= min_size(to_go, ROUND_STEPS)) {
        prefetch_round(prefetch);
        const float *const end = b + min_size(to_go, ROUND_STEPS) * b_stride;
        do {
            Vec weights[PANEL_VECTORS];
            UNROLL for (size_t v = 0; v < vectors; v++) weights[v] = load(b + v * LANES);
            UNROLL for (size_t i = 0; i < height; i++) {
                const Vec value = broadcast(a[i / 3] + i % 3 * a_stride);
                UNROLL for (size_t v = 0; v < vectors; v++) sums[i][v] = add_product(value, weights[v], sums[i][v]);
            }
            UNROLL for (size_t i = 0; i < height / 3; i++) {
                a[i] += a_step;
                __asm__("" : "+r"(a[i]));
            }
            b += b_stride;
        } while (b != end);
    }
    float *c = p->c;
    if (p->accumulate)
        EACH_PLAIN_SUM(sums[i][v] += load_up_to(c + offset, left))
    if (p->finish)
        FINISH_TILE(p->finish, EACH_PLAIN_SUM, sums[i][v], column + v * LANES, offset, left);
    EACH_PLAIN_SUM(store_up_to(c + offset, sums[i][v], left))
}

// Each of these takes tiles of one height from `row` for as long as they fit, and returns the next row.
typedef size_t (*Tiles)(const Product *, size_t row, size_t column, Prefetch *);

#define TILES(name, height, vectors)                                                      \
    static size_t name(const Product *p, size_t row, size_t column, Prefetch *prefetch) { \
        const size_t last = p->columns - column - ((vectors)-1) * LANES;                  \
        for (; row + (height)-1 <= p->rows && row < p->rows; row += (height))             \
            tile(p, height, vectors, last, row, column, prefetch);                        \
        return row;                                                                       \
    }

#define PLAIN_TILES(name, vectors, last)                                                  \
    static size_t name(const Product *p, size_t row, size_t column, Prefetch *prefetch) { \
        const size_t height = is_narrow(vectors) ? PLAIN_NARROW_ROWS : WIDE_ROWS;         \
        for (; row + height <= p->rows; row += height)                                    \
            plain_tile(p, height, vectors, last, row, column, prefetch);                  \
        return row;                                                                       \
    }

// By the panel's vectors, and then for a whole one.
#define REST(vectors) (p->columns - column - ((vectors)-1) * LANES)
PLAIN_TILES(plain_1, 1, REST(1))
PLAIN_TILES(plain_2, 2, REST(2))
PLAIN_TILES(plain_whole, PANEL_VECTORS, LANES)
#if PANEL_VECTORS == 4
PLAIN_TILES(plain_3, 3, REST(3))
PLAIN_TILES(plain_4, 4, REST(4))
static const Tiles PLAIN_BY_WIDTH[] = {plain_1, plain_2, plain_3, plain_4, plain_whole};
#else
static const Tiles PLAIN_BY_WIDTH[] = {plain_1, plain_2, plain_whole};
#endif

TILES(tiles_8x1, NARROW_ROWS, 1)
TILES(tiles_4x1, 4, 1)
TILES(tiles_2x1, 2, 1)
TILES(tiles_4x2, 4, 2)
TILES(tiles_2x2, 2, 2)
#if PANEL_VECTORS == 4
TILES(tiles_8x2, NARROW_ROWS, 2)
TILES(tiles_6x3, WIDE_ROWS, 3)
TILES(tiles_4x3, 4, 3)
TILES(tiles_2x3, 2, 3)
TILES(tiles_6x4, WIDE_ROWS, 4)
TILES(tiles_4x4, 4, 4)
TILES(tiles_2x4, 2, 4)
#else
TILES(tiles_6x2, WIDE_ROWS, 2)
#endif

enum { HEIGHTS = 3 };

static const Tiles TILES_BY_WIDTH[PANEL_VECTORS][HEIGHTS] = {
    {tiles_8x1, tiles_4x1, tiles_2x1},
#if PANEL_VECTORS == 4
    {tiles_8x2, tiles_4x2, tiles_2x2},
    {tiles_6x3, tiles_4x3, tiles_2x3},
    {tiles_6x4, tiles_4x4, tiles_2x4},
#else
    {tiles_6x2, tiles_4x2, tiles_2x2},
#endif
};

static void multiply_tiles(const Product *product) {
    const bool plain = !product->a_rows && !product->c_rows && !product->b_segments && product->segment_count == 1 &&
                       product->segments[0] == 0;
    Prefetch prefetch = start_prefetch(product, plain);
    for (size_t column = 0; column < product->columns; column += PANEL) {
        const size_t width = min_size(product->columns - column, PANEL), last_vector = (width - 1) / LANES;
        size_t row = plain ? PLAIN_BY_WIDTH[last_vector + (width == PANEL)](product, 0, column, &prefetch) : 0;
        for (size_t i = 0; i < HEIGHTS && row < product->rows; i++)
            row = TILES_BY_WIDTH[last_vector][i](product, row, column, &prefetch);
    }
}
