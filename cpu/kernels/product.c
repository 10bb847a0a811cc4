#include "cpu/kernels/product.h"

// Narrow panels take more rows, to keep enough independent sums in flight.
enum { WIDE_ROWS = 6, NARROW_ROWS = 8 };

// Steps along the depth between two rounds of prefetching, and the most lines in a round: memory delivers no faster.
enum { ROUND_STEPS = 32 * 4 / PANEL_VECTORS, ROUND_LINES = 32 };

typedef struct {
    const float *at, *end; // in the current piece
    size_t lines;          // in a round; 0 when all is fetched
    Region rest;           // of the current region
    const Region *next, *last;
} Prefetch;

INLINE void next_piece(Prefetch *p) {
    while (p->rest.count == 0 && p->next != p->last)
        p->rest = *p->next++;
    if (p->rest.count == 0) {
        p->lines = 0;
        return;
    }
    p->at = p->rest.first;
    p->end = p->at + p->rest.length;
    p->rest.first += p->rest.stride;
    p->rest.count--;
}

INLINE void prefetch_round(Prefetch *p) {
    for (size_t i = 0; i < p->lines; i += 2) {
        __builtin_prefetch(p->at, 0, 2);
        __builtin_prefetch(p->at + LINE_FLOATS, 0, 2);
        p->at += 2 * LINE_FLOATS;
        if (p->at >= p->end)
            next_piece(p);
    }
}

// Spreads the regions evenly over the product's rounds.
static Prefetch start_prefetch(const Product *p) {
    size_t lines = 0;
    for (size_t i = 0; i < MAX_REGIONS; i++)
        lines += p->ahead[i].count * 2 * divide_up(p->ahead[i].length, 2 * LINE_FLOATS);
    if (lines == 0)
        return (Prefetch){0};
    const size_t height = p->columns > 2 * PANEL / PANEL_VECTORS || PANEL_VECTORS == 2 ? WIDE_ROWS : NARROW_ROWS;
    const size_t tiles = divide_up(p->rows, height) * divide_up(p->columns, PANEL);
    const size_t rounds = tiles * p->segment_count * divide_up(p->run, ROUND_STEPS);
    Prefetch prefetch = {.lines = min_size(divide_up(lines, max_size(rounds, 1)), ROUND_LINES),
                         .next = p->ahead,
                         .last = p->ahead + MAX_REGIONS};
    next_piece(&prefetch);
    return prefetch;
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
                    const Vec value = splat(a[i][k]);
                    UNROLL for (size_t v = 0; v < vectors; v++) sums[i][v] =
                        multiply_add(value, weights[v], sums[i][v]);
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
    const Finish *finish = p->finish;
    if (finish) {
        if (finish->scale)
            EACH_SUM(sums[i][v] *= load_up_to(finish->scale + column + v * LANES, left))
        if (finish->bias)
            EACH_SUM(sums[i][v] += load_up_to(finish->bias + column + v * LANES, left))
        if (finish->residual)
            EACH_SUM(sums[i][v] += load_up_to(finish->residual + (c[i] - p->c) + v * LANES, left))
        if (finish->slope != 1)
            EACH_SUM(sums[i][v] = leaky_relu(sums[i][v], splat(finish->slope)))
    }
    EACH_SUM(store_up_to(c[i] + v * LANES, sums[i][v], left))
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

void multiply(const Product *product) {
    Prefetch prefetch = start_prefetch(product);
    for (size_t column = 0; column < product->columns; column += PANEL) {
        const Tiles *tiles = TILES_BY_WIDTH[divide_up(min_size(product->columns - column, PANEL), LANES) - 1];
        for (size_t i = 0, row = 0; i < HEIGHTS && row < product->rows; i++)
            row = tiles[i](product, row, column, &prefetch);
    }
}
