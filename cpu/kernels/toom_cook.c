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
                  .outputs = {.points = points, .length = points + 1 - taps, .zero = 1},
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

INLINE void evaluate_one(const size_t n, const Powers *powers, const float *const *in, size_t at, size_t left,
                         float *out, size_t step) {
    const size_t pairs = (n - 1) / 2;
    Vec sums[2][MAX_PAIRS] = {0}; // of even and of odd powers
    const Vec first = load_up_to(in[0] + at, left);
    Vec last = first;
    UNROLL for (size_t i = 0; i < pairs; i++) sums[0][i] = first * powers->pair[i][0];
    UNROLL for (size_t j = 1; j + 1 < n; j++) {
        if (j >= powers->length)
            break;
        last = load_up_to(in[j] + at, left);
        UNROLL for (size_t i = 0; i < pairs; i++) sums[j % 2][i] =
            multiply_add(last, splat(powers->pair[i][j]), sums[j % 2][i]);
    }
    UNROLL for (size_t i = 0; i < pairs; i++) {
        store(out + 2 * i * step, sums[0][i] + sums[1][i]);
        store(out + (2 * i + 1) * step, sums[0][i] - sums[1][i]);
    }
    if (n % 2 == 0)
        store(out + (n - 2) * step, first * powers->zero);
    store(out + (n - 1) * step, last);
}

// Where gather_one writes: `offset` and `column` place the first coefficient for the finish, which may be NULL.
typedef struct {
    float *out;
    size_t step, count, offset, column;
    const Finish *finish;
} Outputs;

INLINE void gather_one(const size_t n, const Powers *powers, const float *const *in, size_t at, size_t left,
                       Outputs to) {
    const size_t pairs = (n - 1) / 2;
    Vec terms[2][MAX_PAIRS]; // for even and for odd powers
    UNROLL for (size_t i = 0; i < pairs; i++) {
        const Vec plus = load_up_to(in[2 * i] + at, left), minus = load_up_to(in[2 * i + 1] + at, left);
        terms[0][i] = plus + minus;
        terms[1][i] = plus - minus;
    }
    UNROLL for (size_t j = 0; j < max_size(n - 1, 1); j++) {
        if (j >= to.count)
            break;
        Vec sum = j + 1 == powers->length ? load_up_to(in[n - 1] + at, left) : splat(0);
        if (j == 0 && n % 2 == 0)
            sum = multiply_add(load_up_to(in[n - 2] + at, left), splat(powers->zero), sum);
        UNROLL for (size_t i = 0; i < pairs; i++) sum = multiply_add(terms[j % 2][i], splat(powers->pair[i][j]), sum);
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

INLINE void transform_one(const Kind kind, const size_t n, const Arguments *a, const Lines *l, size_t in, size_t out,
                          size_t f, size_t left) {
    if (kind == SPREAD)
        spread_one(n, a->basis, l->in, in + f, left, l->out + out + f, l->out_step);
    else if (kind == SCATTER)
        scatter_one(n, a->basis, l->in, in + f, left, l->out + out + f, l->out_step, a->outputs);
    else if (kind == EVALUATE)
        evaluate_one(n, a->powers, l->in, in + f, left, l->out + out + f, l->out_step);
    else
        gather_one(
            n, a->powers, l->in, in + f, left,
            (Outputs){l->out, l->out_step, a->outputs.count, out + f, f, kind == GATHER_FINISHED ? &a->finish : NULL});
}

INLINE void transform_lines(const Kind kind, const size_t n, const Arguments *arguments, const Lines *lines) {
    for (size_t plane = 0; plane < lines->planes; plane++) {
        for (size_t line = 0; line < lines->lines; line++) {
            const size_t in = plane * lines->in_plane + line * lines->in_line;
            const size_t out = plane * lines->out_plane + line * lines->out_line;
            size_t f = 0;
            for (; f + LANES <= lines->length; f += LANES)
                transform_one(kind, n, arguments, lines, in, out, f, LANES);
            if (f < lines->length)
                transform_one(kind, n, arguments, lines, in, out, f, lines->length % LANES);
        }
    }
}

// One unrolled copy for each number of points. A single point, for an axis with one tap, only copies.
INLINE void transform(const Kind kind, size_t points, const Arguments *arguments, const Lines *lines) {
#define CASE(n)                                     \
    case n:                                         \
        transform_lines(kind, n, arguments, lines); \
        break;
    switch (points) {
        CASE(4) CASE(5) CASE(6) CASE(7) CASE(8) CASE(9) CASE(10) default : transform_lines(kind, 1, arguments, lines);
    }
#undef CASE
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
    transform(EVALUATE, powers->points, &(Arguments){.powers = powers}, lines);
}

void gather(const Powers *powers, const Lines *lines) {
    transform(GATHER, powers->points, &(Arguments){.powers = powers, .outputs = {0, powers->length}}, lines);
}

void gather_finished(const Powers *powers, const Lines *lines, size_t count, const Finish *finish) {
    transform(GATHER_FINISHED, powers->points, &(Arguments){.powers = powers, .outputs = {0, count}, .finish = *finish},
              lines);
}
