#include "cpu/kernels/product.h"

// Narrow panels take more rows, to keep enough independent sums in flight.
enum { WIDE_ROWS = 6, NARROW_ROWS = 8 };

typedef struct {
    const float *at, *end;
} Prefetch;

typedef Vec Sums[NARROW_ROWS][PANEL_VECTORS];

INLINE void sum_tile(const Product *p, Sums sums, const size_t height, const size_t vectors, const float *const *a,
                     const float *b, Prefetch *prefetch) {
    const size_t a_step = p->a_step, b_stride = p->b_stride, length = p->run * a_step;
    const float *next = prefetch->at;
    const size_t next_step = next < prefetch->end ? LINE_FLOATS : 0;
    for (size_t segment = 0; segment < p->segment_count; segment++) {
        size_t k = p->segments[segment];
        const size_t end = k + length;
        do {
            Vec weights[PANEL_VECTORS];
            UNROLL for (size_t v = 0; v < vectors; v++) weights[v] = load(b + v * LANES);
            __builtin_prefetch(next, 0, 2);
            UNROLL for (size_t i = 0; i < height; i++) {
                const Vec value = splat(a[i][k]);
                UNROLL for (size_t v = 0; v < vectors; v++) sums[i][v] = multiply_add(value, weights[v], sums[i][v]);
            }
            next += next_step;
            b += b_stride;
            k += a_step;
        } while (k != end);
    }
    prefetch->at = next;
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

// Rows past the end repeat the last one. All loads precede all stores, so storing it twice is harmless.
INLINE void tile(const Product *p, const size_t height, const size_t vectors, const size_t last, size_t row,
                 size_t column, Prefetch *prefetch) {
    const float *a[NARROW_ROWS];
    size_t c[NARROW_ROWS];
    UNROLL for (size_t i = 0; i < height; i++) {
        const size_t r = i + 1 < height ? row + i : min_size(row + i, p->rows - 1);
        a[i] = p->a + (p->a_rows ? p->a_rows[r] : r * p->a_stride);
        c[i] = (p->c_rows ? p->c_rows[r] : r * p->c_stride) + column;
    }
    float *const out = p->c;
    Sums sums;
    EACH_SUM(sums[i][v] = splat(0))
    EACH_SUM(if (v * LANES % LINE_FLOATS == 0) __builtin_prefetch(out + c[i] + v * LANES, 1))
    sum_tile(p, sums, height, vectors, a, p->b + column / PANEL * p->b_panel, prefetch);

    if (p->accumulate)
        EACH_SUM(sums[i][v] += load_up_to(out + c[i] + v * LANES, left))
    const Finish *finish = p->finish;
    if (finish) {
        if (finish->scale)
            EACH_SUM(sums[i][v] *= load_up_to(finish->scale + column + v * LANES, left))
        if (finish->bias)
            EACH_SUM(sums[i][v] += load_up_to(finish->bias + column + v * LANES, left))
        if (finish->residual)
            EACH_SUM(sums[i][v] += load_up_to(finish->residual + c[i] + v * LANES, left))
        if (finish->slope != 1)
            EACH_SUM(sums[i][v] = rectify(sums[i][v], splat(finish->slope)))
    }
    EACH_SUM(store_up_to(out + c[i] + v * LANES, sums[i][v], left))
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

static const Tiles TILES_BY_WIDTH[PANEL_VECTORS][3] = {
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
    const float *next = product->next ? product->next : product->b;
    Prefetch prefetch = {next, next + product->next_floats};
    for (size_t column = 0; column < product->columns; column += PANEL) {
        const Tiles *tiles = TILES_BY_WIDTH[divide_up(min_size(product->columns - column, PANEL), LANES) - 1];
        for (size_t row = 0; row < product->rows; tiles++)
            row = (*tiles)(product, row, column, &prefetch);
    }
}
