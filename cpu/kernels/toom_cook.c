#include "cpu/kernels/toom_cook.h"

// The positive points for each n: of all multiples of 1/8, those that a local search found to amplify rounding least.
static const double POINTS[MAX_POINTS + 1][MAX_PAIRS] = {
    [4] = {1},
    [5] = {0.375, 1.25},
    [6] = {0.625, 1.625},
    [7] = {0.25, 0.875, 1.75},
    [8] = {0.5, 1, 2},
    [9] = {0.25, 0.75, 1.125, 2},
    [10] = {0.375, 0.875, 1.25, 2.125},
};

// Π(t - p²) over the pairs other than `skipped`: writes its coefficients but the leading one, and returns its value.
static double expand(const double *points, size_t pairs, size_t skipped, float *out, double t) {
    double c[MAX_PAIRS + 1] = {1}, value = 1;
    size_t degree = 0;
    for (size_t i = 0; i < pairs; i++) {
        if (i == skipped)
            continue;
        const double root = points[i] * points[i];
        for (size_t j = ++degree; j > 0; j--)
            c[j] = c[j - 1] - root * c[j];
        c[0] *= -root;
        value *= t - root;
    }
    for (size_t j = 0; j < degree; j++)
        out[j] = (float)c[j];
    return value;
}

ToomCook toom_cook(size_t points, size_t taps) {
    const size_t pairs = (points - 1) / 2;
    const double *p = POINTS[points];
    ToomCook t = {.inputs = {.points = points},
                  .outputs = {.points = points, .length = points + 1 - taps, .zero = 1, .three_taps = taps == 3},
                  .weights = {.points = points, .length = taps}};
    t.weights.zero = (float)(1 / expand(p, pairs, pairs, t.inputs.all, 0));
    for (size_t i = 0; i < pairs; i++) {
        t.inputs.point[i] = (float)p[i];
        // The value at p of Lagrange's numerator, (x + p) · Π(x² - q²), times x if 0 is a point.
        const double divisor =
            2 * p[i] * expand(p, pairs, i, t.inputs.others[i], p[i] * p[i]) * (points % 2 ? 1 : p[i]);
        double power = 1;
        for (size_t j = 0; j < points; j++) {
            t.outputs.pair[i][j] = (float)power;
            t.weights.pair[i][j] = (float)(power / divisor);
            power *= p[i];
        }
    }
    return t;
}

// Points are in the order +p0, -p0, +p1, -p1, …, then 0 if n is even, and last infinity.

// d[2·degree] + Σ c[j] · d[2·j]
INLINE Vec monic(const float *c, size_t degree, const Vec *d) {
    Vec sum = d[2 * degree];
    UNROLL for (size_t j = 0; j < degree; j++) sum = multiply_add(splat(c[j]), d[2 * j], sum);
    return sum;
}

INLINE void spread_one(const size_t n, const Basis *basis, const float *const *in, size_t at, size_t left, float *out,
                       size_t step) {
    const size_t pairs = (n - 1) / 2, shift = 1 - n % 2;
    Vec d[MAX_POINTS];
    UNROLL for (size_t i = 0; i < n; i++) d[i] = load_up_to(in[i] + at, left);
    UNROLL for (size_t i = 0; i < pairs; i++) {
        const Vec even = monic(basis->others[i], pairs - 1, d + shift),
                  odd = monic(basis->others[i], pairs - 1, d + shift + 1);
        const Vec p = splat(basis->point[i]);
        store(out + 2 * i * step, multiply_add(p, even, odd));
        // The sign gives -p the same divisor as p.
        store(out + (2 * i + 1) * step, shift ? multiply_add(-p, even, odd) : multiply_add(p, even, -odd));
    }
    if (shift)
        store(out + (n - 2) * step, monic(basis->all, pairs, d));
    store(out + (n - 1) * step, monic(basis->all, pairs, d + shift));
}

// d[2·degree] += value, and d[2·j] += c[j] · value
INLINE void add_monic(const float *c, size_t degree, Vec value, Vec *d) {
    d[2 * degree] += value;
    UNROLL for (size_t j = 0; j < degree; j++) d[2 * j] = multiply_add(splat(c[j]), value, d[2 * j]);
}

INLINE void scatter_one(const size_t n, const Basis *basis, const float *const *in, size_t at, size_t left, float *out,
                        size_t step, Range outputs) {
    const size_t pairs = (n - 1) / 2, shift = 1 - n % 2;
    Vec d[MAX_POINTS];
    UNROLL for (size_t i = 0; i < n; i++) d[i] = -splat(0); // adding to -0 takes no instruction
    UNROLL for (size_t i = 0; i < pairs; i++) {
        const Vec plus = load(in[2 * i] + at), minus = load(in[2 * i + 1] + at);
        add_monic(basis->others[i], pairs - 1, (shift ? plus - minus : plus + minus) * basis->point[i], d + shift);
        add_monic(basis->others[i], pairs - 1, shift ? plus + minus : plus - minus, d + shift + 1);
    }
    if (shift)
        add_monic(basis->all, pairs, load(in[n - 2] + at), d);
    add_monic(basis->all, pairs, load(in[n - 1] + at), d + shift);
    UNROLL for (size_t i = 0; i < n; i++) {
        if (i - outputs.first < outputs.count) {
            store_up_to(out, load_up_to(out, left) + d[i], left);
            out += step;
        }
    }
}

// Powers as the kernels see them. Where `fixed`, the compiler knows them all, and products with 1 become additions.
typedef struct {
    const Powers *given;
    size_t n;
    bool fixed;
} Table;

INLINE size_t length_of(Table table) {
    return table.fixed ? table.n - 2 : table.given->length;
}

INLINE float zero_of(Table table) {
    return table.fixed ? 1 : table.given->zero;
}

// sum + value · p^exponent, for the point p of a pair.
INLINE Vec add_power(Table table, size_t pair, size_t exponent, Vec value, Vec sum) {
    if (!table.fixed)
        return multiply_add(value, splat(table.given->pair[pair][exponent]), sum);
    double power = 1;
    UNROLL for (size_t i = 0; i < MAX_POINTS; i++) power *= i < exponent ? POINTS[table.n][pair] : 1;
    return power == 1 ? sum + value : multiply_add(value, splat((float)power), sum);
}

INLINE void evaluate_one(Table table, const float *const *in, size_t at, size_t left, float *out, size_t step) {
    const size_t n = table.n, pairs = (n - 1) / 2;
    Vec sums[2][MAX_PAIRS]; // of even and of odd powers
    const Vec first = load_up_to(in[0] + at, left);
    Vec last = first;
    UNROLL for (size_t i = 0; i < pairs; i++) {
        sums[0][i] = add_power(table, i, 0, first, -splat(0));
        sums[1][i] = -splat(0);
    }
    UNROLL for (size_t j = 1; j + 1 < n; j++) {
        if (j >= length_of(table))
            break;
        last = load_up_to(in[j] + at, left);
        UNROLL for (size_t i = 0; i < pairs; i++) sums[j % 2][i] = add_power(table, i, j, last, sums[j % 2][i]);
    }
    UNROLL for (size_t i = 0; i < pairs; i++) {
        store(out + 2 * i * step, sums[0][i] + sums[1][i]);
        store(out + (2 * i + 1) * step, sums[0][i] - sums[1][i]);
    }
    if (n % 2 == 0)
        store(out + (n - 2) * step, first * zero_of(table));
    store(out + (n - 1) * step, last);
}

// Where gather_one writes: `offset` and `column` place the first coefficient for the finish, which may be NULL.
typedef struct {
    float *out;
    size_t step, count, offset, column;
    const Finish *finish;
} Outputs;

// `terms` has the pairs' sums, for even powers, and their differences.
INLINE Vec coefficient_of(Table table, Vec terms[2][MAX_PAIRS], const float *const *in, size_t at, size_t left,
                          size_t j) {
    const size_t n = table.n;
    Vec sum = j + 1 == length_of(table) ? load_up_to(in[n - 1] + at, left) : -splat(0);
    if (j == 0 && n % 2 == 0)
        sum += load_up_to(in[n - 2] + at, left) * zero_of(table);
    UNROLL for (size_t i = 0; i < (n - 1) / 2; i++) sum = add_power(table, i, j, terms[j % 2][i], sum);
    return sum;
}

#define EACH_FIXED_OUTPUT(statement)            \
    UNROLL for (size_t j = 0; j < n - 2; j++) { \
        statement;                              \
    }

INLINE void gather_one(Table table, const float *const *in, size_t at, size_t left, Outputs to) {
    const size_t n = table.n, pairs = (n - 1) / 2;
    Vec terms[2][MAX_PAIRS];
    UNROLL for (size_t i = 0; i < pairs; i++) {
        const Vec plus = load_up_to(in[2 * i] + at, left), minus = load_up_to(in[2 * i + 1] + at, left);
        terms[0][i] = plus + minus;
        terms[1][i] = plus - minus;
    }
    if (table.fixed) {
        Vec sums[MAX_POINTS];
        EACH_FIXED_OUTPUT(sums[j] = coefficient_of(table, terms, in, at, left, j))
        if (to.finish)
            FINISH_TILE(to.finish, EACH_FIXED_OUTPUT, sums[j], to.column, to.offset + j * to.step, left);
        EACH_FIXED_OUTPUT(store(to.out + to.offset + j * to.step, sums[j]))
        return;
    }
    UNROLL for (size_t j = 0; j < max_size(n - 1, 1); j++) {
        if (j >= to.count)
            break;
        const Vec sum = coefficient_of(table, terms, in, at, left, j);
        const size_t offset = to.offset + j * to.step;
        if (to.finish)
            store_up_to(to.out + offset, finish_vector(to.finish, sum, to.column, offset, left), left);
        else
            store(to.out + offset, sum);
    }
}

typedef enum { SPREAD, SCATTER, EVALUATE, GATHER, GATHER_FINISHED } Kind;

typedef struct {
    const Basis *basis;
    const Powers *powers;
    Range outputs;
    Finish finish;
} Arguments;

INLINE void transform_one(const Kind kind, Table table, const Arguments *a, const Lines *l, size_t in, size_t out,
                          size_t f, size_t left) {
    if (kind == SPREAD)
        spread_one(table.n, a->basis, l->in, in + f, left, l->out + out + f, l->out_step);
    else if (kind == SCATTER)
        scatter_one(table.n, a->basis, l->in, in + f, left, l->out + out + f, l->out_step, a->outputs);
    else if (kind == EVALUATE)
        evaluate_one(table, l->in, in + f, left, l->out + out + f, l->out_step);
    else
        gather_one(
            table, l->in, in + f, left,
            (Outputs){l->out, l->out_step, a->outputs.count, out + f, f, kind == GATHER_FINISHED ? &a->finish : NULL});
}

// A plane's whole vectors are one loop: with few channels, starting a loop for each line would cost as much as its
// work.
INLINE void transform_lines(const Kind kind, const size_t n, const bool fixed, const Arguments *arguments,
                            const Lines *lines) {
    const Table table = {arguments->powers, n, fixed};
    const size_t rest = lines->length % LANES, whole = lines->length - rest;
    for (size_t plane = 0; plane < lines->planes; plane++) {
        size_t in = plane * lines->in_plane, out = plane * lines->out_plane;
        for (size_t line = 0; !table.fixed && rest && line < lines->lines; line++)
            transform_one(kind, table, arguments, lines, in + line * lines->in_line, out + line * lines->out_line,
                          whole, rest);
        for (size_t to_go = lines->lines * whole, f = 0; to_go; to_go -= LANES) {
            transform_one(kind, table, arguments, lines, in, out, f, LANES);
            f += LANES;
            if (f == whole) {
                f = 0;
                in += lines->in_line;
                out += lines->out_line;
            }
            __asm__("" : "+r"(f));
        }
    }
}

// One unrolled copy for each number of points. A single point, for an axis with one tap, only copies.
INLINE void transform(const Kind kind, size_t points, const Arguments *arguments, const Lines *lines) {
#define CASE(n)                                            \
    case n:                                                \
        transform_lines(kind, n, false, arguments, lines); \
        break;
    switch (points) { CASE(1) CASE(4) CASE(5) CASE(6) CASE(7) CASE(8) CASE(9) CASE(10) }
#undef CASE
}

// The same with fixed powers, for whole vectors of the tiles that 3×3 kernels mostly take. False for others.
INLINE bool transform_fixed(const Kind kind, const Arguments *arguments, const Lines *lines) {
    const Lines own = *lines;
    const size_t n = arguments->powers->three_taps && own.length % LANES == 0 ? arguments->powers->points : 0;
    if (n == 6)
        transform_lines(kind, 6, true, arguments, &own);
    else if (n == 7)
        transform_lines(kind, 7, true, arguments, &own);
    else if (n == 8)
        transform_lines(kind, 8, true, arguments, &own);
    return n >= 6 && n <= 8;
}

// The copies on the stack tell the compiler that no store changes them, so they can stay in registers.

void spread(const Basis *basis, const Lines *lines) {
    const Basis own = *basis;
    const Lines own_lines = *lines;
    transform(SPREAD, own.points, &(Arguments){.basis = &own}, &own_lines);
}

void scatter(const Basis *basis, const Lines *lines, Range outputs) {
    const Basis own = *basis;
    const Lines own_lines = *lines;
    transform(SCATTER, own.points, &(Arguments){.basis = &own, .outputs = outputs}, &own_lines);
}

void evaluate(const Powers *powers, const Lines *lines) {
    const Arguments arguments = {.powers = powers};
    if (!transform_fixed(EVALUATE, &arguments, lines))
        transform(EVALUATE, powers->points, &arguments, lines);
}

void gather(const Powers *powers, const Lines *lines) {
    const Arguments arguments = {.powers = powers, .outputs = {0, powers->length}};
    if (!transform_fixed(GATHER, &arguments, lines))
        transform(GATHER, powers->points, &arguments, lines);
}

void gather_finished(const Powers *powers, const Lines *lines, size_t count, const Finish *finish) {
    const Arguments arguments = {.powers = powers, .outputs = {0, count}, .finish = *finish};
    if (count < powers->length || !transform_fixed(GATHER_FINISHED, &arguments, lines))
        transform(GATHER_FINISHED, powers->points, &arguments, lines);
}
