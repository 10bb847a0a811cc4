// Max and average pooling. The backward pass gathers, so that each gradient is written once.
#include "cpu/kernels/activations.h"
#include "cpu/kernels/channel_sums.h"
#include "cpu/kernels/operations.h"
#include "cpu/kernels/streaming.h"

// The taps of window `place` that lie inside the image. Tap t is pixel place · stride - pad + t.
INLINE Range inside_taps(size_t place, size_t kernel, size_t stride, size_t pad, size_t size) {
    const size_t start = place * stride, first = pad > start ? pad - start : 0;
    return (Range){first, min_size(kernel, size + pad - start) - first};
}

// The overhang never counts.
INLINE float average_scale(const PoolShape *s, size_t y, size_t x) {
    if (s->skips_padding)
        return 1 / (float)(inside_taps(y, s->kernel.h, s->stride.h, s->pad.h, s->in.h).count *
                           inside_taps(x, s->kernel.w, s->stride.w, s->pad.w, s->in.w).count);
    return 1 / (float)(min_size(s->kernel.h, s->pad.h + s->in.h + s->pad_end.h - y * s->stride.h) *
                       min_size(s->kernel.w, s->pad.w + s->in.w + s->pad_end.w - x * s->stride.w));
}

typedef enum { POOL_AVERAGE, POOL_MAX, POOL_MAX_OF_AFFINE, POOL_MAX_OF_ACTIVATION } PoolKind;

// `x` is the window's first pixel inside the image, and `at` the output's pixel. Both get channel c added.
INLINE void pool_vector(const PoolOp *op, const PoolKind kind, const float *x, Range rows, Range columns, float scale,
                        size_t at, size_t c, size_t left) {
    const PoolShape *s = &op->shape;
    const bool average = kind == POOL_AVERAGE, affine = kind >= POOL_MAX_OF_AFFINE;
    const Vec factor = affine && op->scale ? load_up_to(op->scale + c, left) : splat(1);
    const Vec shift = affine && op->shift ? load_up_to(op->shift + c, left) : splat(0);
    Vec result = splat(average ? 0 : -INFINITY);
    Vec winner = (Vec)((IntVec){0} + (int32_t)(rows.first * s->kernel.w + columns.first));
    for (size_t i = 0; i < rows.count; i++) {
        for (size_t j = 0; j < columns.count; j++) {
            const Vec stored = load_up_to(x + (i * s->in.w + j) * s->in.c + c, left);
            Vec value = affine ? multiply_add(stored, factor, shift) : stored;
            value = kind == POOL_MAX_OF_ACTIVATION ? activation_value(op->activation, value) : value;
            if (average) {
                result += value;
                continue;
            }
            const Vec tap = (Vec)((IntVec){0} + (int32_t)((rows.first + i) * s->kernel.w + columns.first + j));
            winner = if_outranks(value, result, tap, winner);
            result = if_outranks(value, result, value, result);
        }
    }
    if (!average && op->activation.kind == ACTIVATION_RELU)
        winner = if_above(result, splat(0), winner, (Vec)((IntVec){0} + POOL_NO_WINNER));
    if (!average && op->activation.kind != ACTIVATION_NONE)
        result = leaky_relu(result, splat(activation_slope(op->activation)));
    store_up_to((float *)op->y + at + c, average ? result * scale : result, left);
    if (!average && op->winners)
        store_shorts(op->winners + at + c, (IntVec)winner, left);
}

INLINE void pool_line(const PoolOp *op, const PoolKind kind, size_t line) {
    const PoolShape *s = &op->shape;
    const size_t channels = s->in.c, y = line % s->out.h;
    const Range rows = inside_taps(y, s->kernel.h, s->stride.h, s->pad.h, s->in.h);
    const size_t row = line / s->out.h * s->in.h + y * s->stride.h + rows.first - s->pad.h;
    for (size_t x = 0; x < s->out.w; x++) {
        const Range columns = inside_taps(x, s->kernel.w, s->stride.w, s->pad.w, s->in.w);
        const float *first =
            (const float *)op->x + (row * s->in.w + x * s->stride.w + columns.first - s->pad.w) * channels;
        const float scale = kind == POOL_AVERAGE ? average_scale(s, y, x) : 1;
        const size_t at = (line * s->out.w + x) * channels;
        size_t c = 0;
        for (; c + LANES <= channels; c += LANES)
            pool_vector(op, kind, first, rows, columns, scale, at, c, LANES);
        if (c < channels)
            pool_vector(op, kind, first, rows, columns, scale, at, c, channels % LANES);
    }
}

static void pool_rows(const void *context, Range lines, size_t thread) {
    (void)thread;
    const PoolOp op = *(const PoolOp *)context;
    for (size_t line = lines.first; line < range_end(lines); line++) {
        if (op.shape.average)
            pool_line(&op, POOL_AVERAGE, line);
        else if (!activation_is_relu_like(op.activation))
            pool_line(&op, POOL_MAX_OF_ACTIVATION, line);
        else if (op.scale || op.shift)
            pool_line(&op, POOL_MAX_OF_AFFINE, line);
        else
            pool_line(&op, POOL_MAX, line);
    }
}

// Reads each image in its order, a few pixels for each time that the sums are stored.
static void average_images(const void *context, Range records, size_t thread) {
    (void)thread;
    enum { STEP_PIXELS = 4 };
    const PoolOp op = *(const PoolOp *)context;
    const size_t channels = op.shape.in.c, pixels = shape_pixels(op.shape.in);
    for (size_t n = records.first; n < range_end(records); n++) {
        float *y = (float *)op.y + n * channels;
        for (size_t first = 0; first < pixels; first += STEP_PIXELS) {
            const float *x = (const float *)op.x + (n * pixels + first) * channels;
            const float share = first + STEP_PIXELS < pixels ? 1 : 1 / (float)pixels;
            for (size_t c = 0; c < channels; c += LANES) {
                const size_t left = channels - c;
                Vec sum = first ? load_up_to(y + c, left) : splat(0);
                UNROLL for (size_t i = 0; i < STEP_PIXELS; i++) if (first + i < pixels) sum +=
                    load_ahead(x + i * channels + c, left);
                store_up_to(y + c, sum * share, left);
            }
        }
    }
}

void pool(Device *device, const PoolOp *op) {
    const PoolShape *s = &op->shape;
    if (pool_is_global_average(s))
        run_rows(cpu_of(device), s->batch, shape_size(s->in), average_images, op);
    else
        run_rows(cpu_of(device), s->batch * s->out.h, s->kernel.h * s->in.w * s->in.c, pool_rows, op);
}

// The windows that hold a pixel; `padded` is its place counted from the start of the padding.
static Range covering(size_t padded, size_t kernel, size_t stride, size_t windows) {
    const size_t first = padded < kernel ? 0 : (padded - kernel) / stride + 1;
    const size_t end = min_size(padded / stride + 1, windows);
    return (Range){first, end - min_size(first, end)};
}

INLINE Vec gather_vector(const PoolBackwardOp *op, const bool average, size_t start, Pair padded, Range rows,
                         Range columns, size_t left) {
    const PoolShape *s = &op->shape;
    Vec sum = splat(0);
    for (size_t y = rows.first; y < range_end(rows); y++) {
        for (size_t x = columns.first; x < range_end(columns); x++) {
            const size_t at = start + (y * s->out.w + x) * s->in.c;
            const Vec dy = load_up_to((const float *)op->dy + at, left);
            const size_t tap = (padded.h - y * s->stride.h) * s->kernel.w + padded.w - x * s->stride.w;
            sum += average ? dy * average_scale(s, y, x)
                           : choose(load_shorts(op->winners + at, left) == (int32_t)tap, dy, splat(0));
        }
    }
    return sum;
}

INLINE void gather_line(const PoolBackwardOp *op, const bool average, size_t line) {
    const PoolShape *s = &op->shape;
    const size_t channels = s->in.c, image = line / s->in.h * shape_size(s->out);
    Pair padded = {line % s->in.h + s->pad.h, s->pad.w};
    const Range rows = covering(padded.h, s->kernel.h, s->stride.h, s->out.h);
    float *dx = (float *)op->dx + line * s->in.w * channels;
    for (size_t first = 0, end = 0; padded.w < s->in.w + s->pad.w; padded.w++, dx += channels) {
        // As `covering`, without its divisions.
        while (end < s->out.w && end * s->stride.w <= padded.w)
            end++;
        while (first < end && first * s->stride.w + s->kernel.w <= padded.w)
            first++;
        const Range columns = {first, end - first};
        size_t c = 0;
        for (; c + LANES <= channels; c += LANES)
            store(dx + c, gather_vector(op, average, image + c, padded, rows, columns, LANES));
        if (c < channels)
            store_few(dx + c, gather_vector(op, average, image + c, padded, rows, columns, channels % LANES),
                      channels % LANES);
    }
}

// Max pooling whose windows lie edge to edge: a line of dx is each window's gradient at its winner, and else zero.
static void route_line(const PoolBackwardOp *op, size_t line) {
    const PoolShape *s = &op->shape;
    const size_t channels = s->in.c, y = line % s->in.h / s->kernel.h,
                 first_tap = line % s->in.h % s->kernel.h * s->kernel.w;
    const size_t covered = y < s->out.h ? min_size(s->out.w * s->kernel.w, s->in.w) : 0;
    float *dx = (float *)op->dx + line * s->in.w * channels;
    size_t at = (line / s->in.h * s->out.h + y) * s->out.w * channels;
    for (size_t x = 0; x < covered; x += s->kernel.w, at += channels) {
        const size_t taps = min_size(s->kernel.w, covered - x);
        for (size_t i = 0; i < taps * channels;
             i += LINE_FLOATS) // masked stores do not trigger the hardware's prefetcher
            __builtin_prefetch(dx + x * channels + i + AHEAD_FLOATS, 1);
        for (size_t c = 0; c < channels; c += LANES) {
            const size_t left = channels - c;
            const Vec dy = load_up_to((const float *)op->dy + at + c, left);
            IntVec distance = load_shorts(op->winners + at + c, left) - (int32_t)first_tap;
            for (size_t i = 0; i < taps; i++, distance -= 1)
                store_up_to(dx + (x + i) * channels + c, choose(distance == 0, dy, splat(0)), left);
        }
    }
    zero_floats(dx + covered * channels, (s->in.w - covered) * channels);
}

// The global average's gradient is the same for all pixels of an image.
static void spread_line(const PoolBackwardOp *op, size_t line) {
    const PoolShape *s = &op->shape;
    const size_t channels = s->in.c, width = s->in.w;
    const float *dy = (const float *)op->dy + line / s->in.h * channels, share = 1 / (float)shape_pixels(s->in);
    float *dx = (float *)op->dx + line * width * channels;
    for (size_t x = 0; x < width; x++, dx += channels)
        for (size_t c = 0; c < channels; c += LANES)
            put_ahead(dx + c, load_up_to(dy + c, channels - c) * share, channels - c, false);
}

static void gather_rows(const void *context, Range lines, size_t thread) {
    (void)thread;
    const PoolBackwardOp op = *(const PoolBackwardOp *)context;
    const PoolShape *s = &op.shape;
    const bool edge_to_edge = s->kernel.h == s->stride.h && s->kernel.w == s->stride.w && !s->pad.h && !s->pad.w;
    for (size_t line = lines.first; line < range_end(lines); line++) {
        if (pool_is_global_average(s))
            spread_line(&op, line);
        else if (s->average)
            gather_line(&op, true, line);
        else if (edge_to_edge)
            route_line(&op, line);
        else
            gather_line(&op, false, line);
    }
}

void pool_backward(Device *device, const PoolBackwardOp *op) {
    const PoolShape *s = &op->shape;
    run_rows(cpu_of(device), s->batch * s->in.h, s->in.w * s->in.c, gather_rows, op);
    if (op->dbias)
        channel_totals(cpu_of(device), op->scratch, op->dx, s->batch * shape_pixels(s->in), s->in.c, op->dbias,
                       op->accumulate);
}
