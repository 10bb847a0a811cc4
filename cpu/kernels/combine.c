// Sums, products and maxima of two tensors that broadcast. The backward pass gives both gradients from one read of dy.
#include "cpu/kernels/operations.h"
#include "cpu/kernels/set_sums.h"
#include "cpu/kernels/streaming.h"

// Where a tensor has an output's pixel. The step along a side that repeats is 0.
typedef struct {
    size_t n, y, x;
    bool one_channel; // which repeats
} Steps;

static Steps steps_of(Shape shape, Shape out) {
    return (Steps){shape_size(shape), shape.h == 1 ? 0 : shape.w * shape.c, shape.w == 1 ? 0 : shape.c,
                   shape.c < out.c};
}

// Consecutive pixels of the output, within which every operand takes equal steps.
typedef struct {
    size_t n, y, x, count;
} Line;

static bool has_even_steps(Shape shape, Shape out) {
    return shape_pixels(shape) == 1 || shape_pixels(shape) == shape_pixels(out);
}

// Makes each image one row, if both operands allow that.
static CombineShape with_long_lines(CombineShape s) {
    if (has_even_steps(s.a, s.out) && has_even_steps(s.b, s.out)) {
        s.a = (Shape){s.a.c, 1, shape_pixels(s.a)};
        s.b = (Shape){s.b.c, 1, shape_pixels(s.b)};
        s.out = (Shape){s.out.c, 1, shape_pixels(s.out)};
    }
    return s;
}

static Line line_from(Shape out, size_t pixel, size_t end) {
    const size_t x = pixel % out.w, row = pixel / out.w;
    return (Line){row / out.h, row % out.h, x, min_size(out.w - x, end - pixel)};
}

INLINE size_t offset_of(Steps steps, Line line, size_t i) {
    return line.n * steps.n + line.y * steps.y + (line.x + i) * steps.x;
}

// With `plain`, here and below, no operand has one channel that repeats.
INLINE Vec operand(const float *tensor, size_t pixel, Steps steps, size_t c, size_t left, const bool plain) {
    return !plain && steps.one_channel ? splat(tensor[pixel]) : load_ahead(tensor + pixel + c, left);
}

typedef struct {
    CombineOp op;
    bool streaming;
} Forward;

INLINE void combine_line(const Forward *job, const CombineKind kind, const bool plain, Line line, float *y) {
    const CombineOp op = job->op;
    const bool streaming = job->streaming;
    const size_t channels = op.shape.out.c;
    const Steps a_steps = steps_of(op.shape.a, op.shape.out), b_steps = steps_of(op.shape.b, op.shape.out);
    for (size_t i = 0; i < line.count; i++, y += channels) {
        for (size_t c = 0; c < channels; c += LANES) {
            const size_t left = channels - c;
            const Vec a = operand(op.a, offset_of(a_steps, line, i), a_steps, c, left, plain);
            const Vec b = operand(op.b, offset_of(b_steps, line, i), b_steps, c, left, plain);
            const Vec result = kind == COMBINE_SUM ? multiply_add(a, splat(op.shape.a_factor), b * op.shape.b_factor)
                               : kind == COMBINE_PRODUCT ? a * b
                                                         : if_outranks(b, a, b, a);
            put_ahead(y + c, result, left, streaming);
        }
    }
}

static bool is_plain_product(const CombineShape *s) {
    return s->kind == COMBINE_PRODUCT && s->a.c == s->out.c && s->b.c == s->out.c;
}

static void combine_rows(const void *context, Range pixels, size_t thread) {
    (void)thread;
    const Forward *job = context;
    const CombineShape *s = &job->op.shape;
    for (size_t pixel = pixels.first; pixel < range_end(pixels);) {
        const Line line = line_from(s->out, pixel, range_end(pixels));
        float *y = (float *)job->op.y + pixel * s->out.c;
        if (is_plain_product(s))
            combine_line(job, COMBINE_PRODUCT, true, line, y);
        else
            combine_line(job, s->kind, false, line, y);
        pixel += line.count;
    }
    end_streaming();
}

void combine(Device *device, const CombineOp *op) {
    const Cpu *cpu = cpu_of(device);
    const size_t pixels = op->shape.batch * shape_pixels(op->shape.out), channels = op->shape.out.c;
    Forward job = {*op, should_stream(cpu, pixels, channels, op->y == op->a || op->y == op->b)};
    job.op.shape = with_long_lines(op->shape);
    run_rows(cpu, pixels, channels, combine_rows, &job);
}

// Where the terms of a gradient go.
typedef struct {
    float *to; // NULL if it is not wanted
    Steps steps;
    bool adds, streaming;
} Sink;

typedef struct {
    CombineBackwardOp op;
    Sink sinks[2];
} Backward;

// `across` collects the terms of a sink with one channel.
INLINE void deliver(const Sink *sink, size_t pixel, size_t c, size_t left, Vec term, Vec *across, const bool plain) {
    if (!plain && sink->steps.one_channel)
        *across += first_lanes_of(term, left);
    else if (sink->adds)
        store_up_to(sink->to + pixel + c, load_up_to(sink->to + pixel + c, left) + term, left);
    else
        put_ahead(sink->to + pixel + c, term, left, sink->streaming);
}

INLINE void deliver_across(const Sink *sink, size_t pixel, Vec across) {
    if (sink->to && sink->steps.one_channel)
        sink->to[pixel] = (sink->adds ? sink->to[pixel] : 0) + sum_of_lanes(across);
}

INLINE void gradient_line(const Backward *job, const CombineKind kind, const bool plain, Line line, const float *dy) {
    const CombineBackwardOp op = job->op;
    const Sink da = job->sinks[0], db = job->sinks[1];
    const size_t channels = op.shape.out.c;
    const Steps a_steps = steps_of(op.shape.a, op.shape.out), b_steps = steps_of(op.shape.b, op.shape.out);
    const bool reads_a = kind == COMBINE_MAX || (kind == COMBINE_PRODUCT && db.to);
    const bool reads_b = kind == COMBINE_MAX || (kind == COMBINE_PRODUCT && da.to);
    for (size_t i = 0; i < line.count; i++, dy += channels) {
        Vec a_across = splat(0), b_across = splat(0);
        for (size_t c = 0; c < channels; c += LANES) {
            const size_t left = channels - c;
            const Vec g = load_ahead(dy + c, left), zero = splat(0);
            const Vec a = reads_a ? operand(op.a, offset_of(a_steps, line, i), a_steps, c, left, plain) : zero;
            const Vec b = reads_b ? operand(op.b, offset_of(b_steps, line, i), b_steps, c, left, plain) : zero;
            const Vec to_a = kind == COMBINE_SUM       ? g * op.shape.a_factor
                             : kind == COMBINE_PRODUCT ? g * b
                                                       : if_outranks(b, a, zero, g);
            const Vec to_b = kind == COMBINE_SUM       ? g * op.shape.b_factor
                             : kind == COMBINE_PRODUCT ? g * a
                                                       : if_outranks(b, a, g, zero);
            if (da.to)
                deliver(&da, offset_of(da.steps, line, i), c, left, to_a, &a_across, plain);
            if (db.to)
                deliver(&db, offset_of(db.steps, line, i), c, left, to_b, &b_across, plain);
        }
        if (!plain) {
            deliver_across(&da, offset_of(da.steps, line, i), a_across);
            deliver_across(&db, offset_of(db.steps, line, i), b_across);
        }
    }
}

static void gradient_rows(const void *context, Range pixels, size_t thread) {
    (void)thread;
    const Backward *job = context;
    const CombineShape *s = &job->op.shape;
    for (size_t pixel = pixels.first; pixel < range_end(pixels);) {
        const Line line = line_from(s->out, pixel, range_end(pixels));
        const float *dy = (const float *)job->op.dy + pixel * s->out.c;
        if (is_plain_product(s))
            gradient_line(job, COMBINE_PRODUCT, true, line, dy);
        else
            gradient_line(job, s->kind, false, line, dy);
        pixel += line.count;
    }
    end_streaming();
}

// For gradients that are summed along only one side of the image. A record's sums are one task's.
static void gradient_records(const void *context, Range records, size_t thread) {
    const Backward *job = context;
    const size_t pixels = shape_pixels(job->op.shape.out);
    for (const Sink *sink = job->sinks; sink < job->sinks + 2; sink++)
        if (sink->adds)
            zero_floats(sink->to + records.first * sink->steps.n, records.count * sink->steps.n);
    gradient_rows(job, (Range){records.first * pixels, records.count * pixels}, thread);
}

// For gradients that are summed over whole images, as in squeeze-and-excite.
static void add_terms(const void *context, const PixelSet *set, Range pixels, float *first, float *second) {
    (void)set;
    Backward job = *(const Backward *)context;
    float *const rows[] = {first, second};
    for (size_t i = 0; i < 2; i++)
        if (job.sinks[i].adds)
            job.sinks[i] = (Sink){rows[i], .adds = true};
    gradient_rows(&job, pixels, 0);
}

static void store_sums(const void *context, const PixelSet *set) {
    const Backward *job = context;
    const size_t channels = job->op.shape.out.c;
    for (size_t i = 0; i < 2; i++) {
        const Sink *sink = &job->sinks[i];
        double *totals = set->totals + i * channels;
        for (size_t c = 1; sink->adds && sink->steps.one_channel && c < channels; c++)
            totals[0] += totals[c];
        for (size_t c = 0; sink->adds && c < sink->steps.n; c++)
            sink->to[set->index * sink->steps.n + c] = (float)totals[c];
    }
}

static Sink sink_of(const Cpu *cpu, const CombineBackwardOp *op, Shape shape, void *gradient) {
    const Shape out = op->shape.out;
    return (Sink){gradient, steps_of(shape, out), gradient && shape_pixels(shape) < shape_pixels(out),
                  should_stream(cpu, op->shape.batch * shape_pixels(shape), shape.c, gradient == op->dy)};
}

void combine_backward(Device *device, const CombineBackwardOp *op) {
    const Cpu *cpu = cpu_of(device);
    Backward job = {.op = *op};
    job.op.shape = with_long_lines(op->shape);
    const CombineShape *s = &job.op.shape;
    job.sinks[0] = sink_of(cpu, &job.op, s->a, op->da);
    job.sinks[1] = sink_of(cpu, &job.op, s->b, op->db);
    const size_t pixels = shape_pixels(s->out);
    if (!job.sinks[0].adds && !job.sinks[1].adds)
        run_rows(cpu, s->batch * pixels, s->out.c, gradient_rows, &job);
    else if (s->out.h == 1)
        set_pass_run(cpu,
                     &(SetPass){s->batch, pixels, s->out.c, op->scratch, &job, .add = add_terms, .finish = store_sums});
    else
        run_rows(cpu, s->batch, shape_size(s->out), gradient_records, &job);
}
