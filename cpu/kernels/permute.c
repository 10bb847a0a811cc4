// Permutations of axes. If x and y end in the same axis, runs are copied. Otherwise their last axes span matrices,
// which are transposed in registers.
#include "cpu/kernels/operations.h"
#include "cpu/kernels/streaming.h"
#include "device/permutation.h"

enum { BLOCK_SIDE = 64, BLOCK_FLOATS = BLOCK_SIDE * BLOCK_SIDE };

// y[column · y_step + row] = x[row · x_step + column]
typedef struct {
    const float *x;
    float *y;
    size_t rows, columns, x_step, y_step;
} Matrix;

// Seen as one array, the vectors are riffled like a deck of cards. Each time rotates the bits of a float's index left.
INLINE void riffle(Vec *vectors, const size_t count, const size_t times) {
    UNROLL for (size_t time = 0; time < times; time++) {
        Vec next[LANES];
        UNROLL for (size_t i = 0; i < count / 2; i++)
            interleave(vectors[i], vectors[count / 2 + i], &next[2 * i], &next[2 * i + 1]);
        UNROLL for (size_t i = 0; i < count; i++) vectors[i] = next[i];
    }
}

// Float i of three vectors becomes what float i · factor modulo (3 · LANES - 1) was; the last one stays.
INLINE void deal_three(Vec *vectors, const int32_t factor) {
    const int32_t lanes = (int32_t)LANES, last = 3 * lanes - 1;
    Vec next[3];
    UNROLL for (int32_t i = 0; i < 3; i++) {
        const IntVec own = lane_numbers() + i * lanes, source = own * factor % last + ((own == last) & last);
        next[i] = permute_lanes(vectors[0], source % lanes);
        UNROLL for (int32_t j = 1; j < 3; j++) next[i] =
            choose(source / lanes == j, permute_lanes(vectors[j], source % lanes), next[i]);
    }
    UNROLL for (size_t i = 0; i < 3; i++) vectors[i] = next[i];
}

// The vectors, three or a power of two, hold a matrix with that many rows if `zipping`, and else columns.
INLINE void transpose_vectors(Vec *vectors, const size_t count, const bool zipping) {
    if (count == 3)
        deal_three(vectors, zipping ? (int32_t)LANES : 3);
    else
        riffle(vectors, count, (size_t)__builtin_ctzl(zipping ? count : LANES));
}

INLINE void transpose_tile(const Matrix *m, size_t row, size_t column, const size_t rows, const size_t columns) {
    const float *x = m->x + row * m->x_step + column;
    float *y = m->y + column * m->y_step + row;
    Vec vectors[LANES];
    UNROLL for (size_t i = 0; i < LANES; i++) vectors[i] = i < rows ? load_up_to(x + i * m->x_step, columns) : splat(0);
    UNROLL for (size_t i = 0; i < LANES; i++) { // these are more streams than the hardware's prefetcher follows
        if (i < rows)
            __builtin_prefetch(x + i * m->x_step + LINE_FLOATS);
        if (i < columns)
            __builtin_prefetch(y + i * m->y_step + 2 * LINE_FLOATS, 1);
    }
    transpose_vectors(vectors, LANES, true);
    UNROLL for (size_t i = 0; i < LANES; i++) if (i < columns) store_up_to(y + i * m->y_step, vectors[i], rows);
}

static void transpose_tiles(Matrix m) {
    for (size_t column = 0; column < m.columns; column += LANES) {
        for (size_t row = 0; row < m.rows; row += LANES) {
            if (row + LANES <= m.rows && column + LANES <= m.columns)
                transpose_tile(&m, row, column, LANES, LANES);
            else
                transpose_tile(&m, row, column, m.rows - row, m.columns - column);
        }
    }
}

// For a few rows that follow each other in y without a gap.
INLINE void zip_rows(Matrix m, const size_t rows) {
    for (size_t column = 0; column < m.columns; column += LANES) {
        const size_t left = m.columns - column;
        Vec vectors[LANES];
        UNROLL for (size_t i = 0; i < rows; i++) vectors[i] = load_ahead(m.x + i * m.x_step + column, left);
        transpose_vectors(vectors, rows, true);
        UNROLL for (size_t i = 0; i < rows; i++) if (i * LANES < left * rows)
            put_ahead(m.y + column * rows + i * LANES, vectors[i], left * rows - i * LANES, false);
    }
}

// For a few columns that follow each other in x without a gap.
INLINE void unzip_columns(Matrix m, const size_t columns) {
    for (size_t row = 0; row < m.rows; row += LANES) {
        const size_t left = m.rows - row;
        Vec vectors[LANES];
        UNROLL for (size_t i = 0; i < columns; i++) vectors[i] =
            i * LANES < left * columns ? load_ahead(m.x + row * columns + i * LANES, left * columns - i * LANES)
                                       : splat(0);
        transpose_vectors(vectors, columns, false);
        UNROLL for (size_t i = 0; i < columns; i++) put_ahead(m.y + i * m.y_step + row, vectors[i], left, false);
    }
}

// False unless the matrix has this side, which is less than a vector.
INLINE bool transpose_narrow(Matrix m, const size_t side) {
    if (side < LANES && m.rows == side && m.y_step == side && m.columns >= side)
        zip_rows(m, side);
    else if (side < LANES && m.columns == side && m.x_step == side && m.rows >= side)
        unzip_columns(m, side);
    else
        return false;
    return true;
}

// The blocks are counted like an odometer's digits: the axes of y, with the matrix's two in steps of a block.
typedef struct {
    const PermuteOp *op;
    Permutation axes;
    size_t strides[PERMUTE_MAX_AXES]; // what a block covers of each axis
} Blocks;

static void move_blocks(const void *context, Range blocks, size_t thread) {
    (void)thread;
    const Blocks job = *(const Blocks *)context;
    const Permutation *p = &job.axes;
    const size_t y_last = p->rank - 1;
    size_t at[PERMUTE_MAX_AXES] = {0};
    for (size_t axis = p->rank, rest = blocks.first; axis-- > 0;) {
        const size_t count = divide_up(p->sizes[axis], job.strides[axis]);
        at[axis] = rest % count * job.strides[axis];
        rest /= count;
    }
    for (size_t done = 0; done < blocks.count; done++) {
        Matrix m = {job.op->x,
                    job.op->y,
                    min_size(job.strides[y_last], p->sizes[y_last] - at[y_last]),
                    min_size(job.strides[p->x_last], p->sizes[p->x_last] - at[p->x_last]),
                    p->x_steps[y_last],
                    p->y_steps[p->x_last]};
        for (size_t axis = 0; axis < p->rank; axis++) {
            m.x += at[axis] * p->x_steps[axis];
            m.y += at[axis] * p->y_steps[axis];
        }
        if (p->x_last == y_last)
            copy_ahead(m.y, m.x, m.rows);
        else if (!transpose_narrow(m, 2) && !transpose_narrow(m, 3) && !transpose_narrow(m, 4) &&
                 !transpose_narrow(m, 8))
            transpose_tiles(m);
        for (size_t axis = p->rank; axis-- > 0 && (at[axis] += job.strides[axis]) >= p->sizes[axis];)
            at[axis] = 0;
    }
}

void permute(Device *device, const PermuteOp *op) {
    Blocks job = {op, .axes = permutation_of(op)};
    const Permutation *p = &job.axes;
    const size_t y_last = p->rank - 1;
    for (size_t axis = 0; axis < p->rank; axis++)
        job.strides[axis] = 1;
    job.strides[p->x_last] = round_up(BLOCK_FLOATS / min_size(p->sizes[y_last], BLOCK_SIDE), LANES);
    job.strides[y_last] =
        p->x_last == y_last ? BLOCK_FLOATS : round_up(BLOCK_FLOATS / min_size(p->sizes[p->x_last], BLOCK_SIDE), LANES);
    size_t blocks = 1;
    for (size_t axis = 0; axis < p->rank; axis++)
        blocks *= divide_up(p->sizes[axis], job.strides[axis]);
    run_rows(cpu_of(device), blocks, p->count / blocks, move_blocks, &job);
}
