// Local response normalisation. With s = k + a · Σ x² and a = alpha / m:
//   y = x · s^-beta,  dx = dy · s^-beta - 2·a·beta · x · Σ (dy · x · s^-beta / s).
// Terms are written to scratch, where `window_sum` adds them. A block is one image, or across channels a few pixels.
#include "cpu/kernels/operations.h"
#include "cpu/kernels/vector_math.h"

enum { ACROSS_FLOATS = 2048 };

// Across channels, each pixel's terms lie between zeros that reach as far as any window.
static size_t across_pixel(size_t channels, size_t reach) {
    return round_up(channels + reach, LANES);
}

static size_t across_pixels(size_t channels) {
    return divide_up(ACROSS_FLOATS, channels);
}

static size_t terms_floats(Shape shape) {
    const size_t across = (across_pixels(shape.c) + 2) * across_pixel(shape.c, shape.c);
    return round_up(max_size(across, shape_pixels(shape) * round_up(shape.c, LANES)), LINE_FLOATS);
}

size_t lrn_scratch(Device *device, size_t batch, Shape shape) {
    (void)batch;
    return cpu_of(device)->threads * 2 * terms_floats(shape) * sizeof(float);
}

typedef struct {
    LrnShape shape;
    const float *x, *dy; // dy is NULL going forward
    float *out, *scratch;
    size_t reach, pixel;  // half the window; floats between pixels' terms
    size_t block, pixels; // pixels in a block and in all
    float a;
} Job;

// The terms that one pixel's window covers: `rows` of `count` from `first`, `step` floats apart.
typedef struct {
    ptrdiff_t first;
    size_t rows, row, count, step;
} Window;

static Range neighbours(size_t place, size_t reach, size_t size) {
    const size_t first = place - min_size(place, reach);
    return (Range){first, min_size(place + reach + 1, size) - first};
}

INLINE Window window_of(const Job *job, size_t i, size_t y, size_t x) {
    if (!job->shape.within)
        return (Window){(ptrdiff_t)((i + 1) * job->pixel - job->reach), 1, 0, 2 * job->reach + 1, 1};
    const Shape shape = job->shape.shape;
    const Range rows = neighbours(y, job->reach, shape.h), columns = neighbours(x, job->reach, shape.w);
    return (Window){(ptrdiff_t)((rows.first * shape.w + columns.first) * job->pixel), rows.count, shape.w * job->pixel,
                    columns.count, job->pixel};
}

INLINE Vec window_sum(const float *terms, Window window) {
    Vec sum = splat(0);
    for (size_t i = 0; i < window.rows; i++) {
        const float *row = terms + window.first + i * window.row;
        Vec part = load(row);
        for (size_t j = 1; j < window.count; j++)
            part += load(row + j * window.step);
        sum += part;
    }
    return sum;
}

INLINE Vec negative_power(Vec s, float beta) {
    if (beta != 0.75F)
        return exponential(-beta * logarithm(s));
    const Vec root = square_root(s);
    return 1 / (root * square_root(root));
}

typedef enum { STAGE_SQUARE, STAGE_FORWARD, STAGE_TERMS, STAGE_BACKWARD } Stage;

INLINE void run_stage(const Job *job, const Stage stage, Range pixels, float *squares, float *terms) {
    const size_t channels = job->shape.shape.c, width = job->shape.shape.w;
    for (size_t i = 0, y = 0, column = 0; i < pixels.count; i++) {
        const Window window = window_of(job, i, y, column);
        const size_t own = (i + !job->shape.within) * job->pixel;
        for (size_t c = 0; c < channels; c += LANES) {
            const size_t at = (pixels.first + i) * channels + c, left = channels - c;
            const Vec x = load_up_to(job->x + at, left);
            if (stage == STAGE_SQUARE) {
                store(squares + own + c, x * x);
            } else if (stage == STAGE_BACKWARD) {
                const Vec pull = (2 * job->a * job->shape.beta) * x * window_sum(terms + c, window);
                store_up_to(job->out + at, load_up_to(job->out + at, left) - pull, left);
            } else {
                const Vec s = multiply_add(splat(job->a), window_sum(squares + c, window), splat(job->shape.k));
                const Vec scaled =
                    negative_power(s, job->shape.beta) * (stage == STAGE_FORWARD ? x : load_up_to(job->dy + at, left));
                store_up_to(job->out + at, scaled, left);
                if (stage == STAGE_TERMS)
                    store_up_to(terms + own + c, scaled * x / s, job->shape.within ? LANES : left);
            }
        }
        if (++column == width) {
            column = 0;
            y++;
        }
    }
}

static void lrn_blocks(const void *context, Range blocks, size_t thread) {
    const Job job = *(const Job *)context;
    const size_t floats = terms_floats(job.shape.shape);
    float *squares = job.scratch + thread * 2 * floats, *terms = squares + floats;
    if (!job.shape.within) {
        zero_floats(squares, (job.block + 2) * job.pixel);
        zero_floats(terms, (job.block + 2) * job.pixel);
    }
    for (size_t block = blocks.first; block < range_end(blocks); block++) {
        const Range pixels = range_from(block * job.block, job.block, job.pixels);
        run_stage(&job, STAGE_SQUARE, pixels, squares, terms);
        if (job.dy) {
            run_stage(&job, STAGE_TERMS, pixels, squares, terms);
            run_stage(&job, STAGE_BACKWARD, pixels, squares, terms);
        } else {
            run_stage(&job, STAGE_FORWARD, pixels, squares, terms);
        }
    }
}

static void run(Device *device, Job job) {
    const Shape shape = job.shape.shape;
    const size_t size = job.shape.size;
    const bool within = job.shape.within;
    job.reach = within ? size / 2 : min_size(size / 2, shape.c - 1);
    job.pixel = across_pixel(shape.c, within ? 0 : job.reach);
    job.block = within ? shape_pixels(shape) : across_pixels(shape.c);
    job.pixels = job.shape.batch * shape_pixels(shape);
    job.a = job.shape.alpha / (float)(within ? size * size : size);
    run_rows(cpu_of(device), divide_up(job.pixels, job.block), 4 * job.block * shape.c, lrn_blocks, &job);
}

void lrn(Device *device, const LrnOp *op) {
    run(device, (Job){.shape = op->shape, .x = op->x, .out = op->y, .scratch = op->scratch});
}

void lrn_backward(Device *device, const LrnBackwardOp *op) {
    run(device, (Job){.shape = op->shape, .x = op->x, .dy = op->dy, .out = op->dx, .scratch = op->scratch});
}
