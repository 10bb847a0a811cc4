// Resizing and its gradient, one axis after the other. Between the two lies a strip of an output line, which stays in
// the first-level cache. The pass between lines sees a strip as plain floats, so it fills vectors with any channels.
#include "cpu/kernels/operations.h"
#include "cpu/kernels/streaming.h"
#include "device/upsampling.h"

enum { STRIP_FLOATS = 2048, STRIP_COLUMNS = 256 };

// Whole pixels, or some channels of one.
typedef struct {
    Range columns, channels;
    size_t offset, floats; // in an output line
    UpsampleTap taps[STRIP_COLUMNS];
} Strip;

// Moves on from a zeroed strip to the first, and so on. False after the last.
static bool next_strip(const UpsampleShape *s, Strip *strip) {
    strip->offset += strip->floats;
    if (strip->offset == s->out.w * s->out.c)
        return false;
    const size_t columns = min_size(max_size(STRIP_FLOATS / s->out.c, 1), STRIP_COLUMNS);
    strip->columns = range_from(strip->offset / s->out.c, columns, s->out.w);
    strip->channels = range_from(strip->offset % s->out.c, STRIP_FLOATS, s->out.c);
    strip->floats = strip->columns.count * strip->channels.count;
    const UpsampleAxis axis = upsample_axis(s->mode, s->in.w, s->out.w);
    for (size_t i = 0; i < strip->columns.count; i++)
        strip->taps[i] = upsample_tap(axis, (uint32_t)(strip->columns.first + i));
    return true;
}

INLINE Vec mix(Vec low, Vec high, float share) {
    return multiply_add(high, splat(share), low * (1 - share));
}

// A line of x, resized along its length. Each pixel's last vector spills into the next, or LANES floats beyond the end.
static void stretch(const Strip *strip, const float *line, Shape in, float *to) {
    const size_t channels = strip->channels.count, stride = in.c;
    line += strip->channels.first;
    for (size_t i = 0; i < strip->columns.count; i++, to += channels) {
        const UpsampleTap tap = strip->taps[i];
        const float *low = line + tap.low * stride, *high = line + tap.high * stride;
        for (size_t c = 0; c < channels; c += LANES) {
            __builtin_prefetch(low + c + in.w * stride);
            const Vec value = load_up_to(low + c, channels - c);
            store(to + c, tap.high == tap.low ? value : mix(value, load_up_to(high + c, channels - c), tap.share));
        }
    }
}

// The last even and the last odd line of x that were stretched.
typedef struct {
    size_t lines[2];
    _Alignas(Vec) float values[2][STRIP_FLOATS + LANES];
} Stretched;

static const float *stretched_line(const UpsampleOp *op, const Strip *strip, Stretched *kept, size_t line) {
    const Shape in = op->shape.in;
    if (kept->lines[line % 2] != line)
        stretch(strip, (const float *)op->x + line * in.w * in.c, in, kept->values[line % 2]);
    kept->lines[line % 2] = line;
    return kept->values[line % 2];
}

typedef struct {
    const UpsampleOp *op;
    bool streaming;
} ForwardJob;

static void forward_lines(const void *context, Range lines, size_t thread) {
    (void)thread;
    const ForwardJob *job = context;
    const UpsampleShape *s = &job->op->shape;
    const UpsampleAxis rows = upsample_axis(s->mode, s->in.h, s->out.h);
    const bool streaming = job->streaming;
    Stretched kept;
    for (Strip strip = {0}; next_strip(s, &strip);) {
        const size_t floats = strip.floats;
        kept.lines[0] = kept.lines[1] = SIZE_MAX;
        for (size_t line = lines.first; line < range_end(lines); line++) {
            const UpsampleTap tap = upsample_tap(rows, (uint32_t)(line % s->out.h));
            const size_t top = line / s->out.h * s->in.h;
            const float *low = stretched_line(job->op, &strip, &kept, top + tap.low);
            const float *high = stretched_line(job->op, &strip, &kept, top + tap.high);
            float *y = (float *)job->op->y + line * s->out.w * s->out.c + strip.offset;
            for (size_t i = 0; i < floats; i += LANES) {
                const Vec value = load_up_to(low + i, floats - i);
                put(y + i, high == low ? value : mix(value, load_up_to(high + i, floats - i), tap.share), floats - i,
                    streaming);
            }
        }
    }
    end_streaming();
}

void upsample(Device *device, const UpsampleOp *op) {
    const Cpu *cpu = cpu_of(device);
    const UpsampleShape *s = &op->shape;
    const ForwardJob job = {op, should_stream(cpu, s->batch * shape_pixels(s->out), s->out.c, false)};
    run_rows(cpu, s->batch * s->out.h, s->out.w * s->out.c, forward_lines, &job);
}

// The strip of the lines of dy that read one line of x, each times its weight. False if there are none.
static bool sum_readers(const UpsampleBackwardOp *op, const Strip *strip, size_t line, float *sums) {
    const UpsampleShape *s = &op->shape;
    const UpsampleAxis rows = upsample_axis(s->mode, s->in.h, s->out.h);
    const uint32_t input = (uint32_t)(line % s->in.h);
    const UpsampleRun readers = upsample_readers(rows, input);
    const size_t floats = strip->floats;
    for (uint32_t row = readers.first; row < readers.end; row++) {
        const Vec weight = splat(upsample_weight(upsample_tap(rows, row), input));
        const float *dy =
            (const float *)op->dy + (line / s->in.h * s->out.h + row) * s->out.w * s->out.c + strip->offset;
        for (size_t i = 0; i < floats; i += LANES) {
            __builtin_prefetch(dy + i + s->out.w * s->out.c);
            store(sums + i, multiply_add(load_up_to(dy + i, floats - i), weight,
                                         row == readers.first ? splat(0) : load(sums + i)));
        }
    }
    return readers.first < readers.end;
}

INLINE void add_to(float *to, Vec value, size_t left) {
    store_up_to(to, load_up_to(to, left) + value, left);
}

// The transpose of `stretch`, added to a line of dx. Each run of columns with one `low` is summed in registers.
static void shrink(const Strip *strip, const float *sums, size_t stride, float *line) {
    const size_t channels = strip->channels.count, columns = strip->columns.count;
    const UpsampleTap *taps = strip->taps;
    line += strip->channels.first;
    for (size_t first = 0, end = 0; first < columns; first = end) {
        while (end < columns && taps[end].low == taps[first].low)
            end++;
        const UpsampleTap last = taps[end - 1];
        for (size_t c = 0; c < channels; c += LANES) {
            Vec low = splat(0), high = splat(0);
            for (size_t i = first; i < end; i++) {
                const Vec value = load_up_to(sums + i * channels + c, channels - c);
                low = multiply_add(value, splat(1 - taps[i].share), low);
                if (taps[i].high != last.low)
                    high = multiply_add(value, splat(taps[i].share), high);
            }
            add_to(line + last.low * stride + c, low, channels - c);
            if (last.high != last.low)
                add_to(line + last.high * stride + c, high, channels - c);
        }
    }
}

static void backward_lines(const void *context, Range lines, size_t thread) {
    (void)thread;
    const UpsampleBackwardOp *op = context;
    const Shape in = op->shape.in;
    _Alignas(Vec) float sums[STRIP_FLOATS];
    for (Strip strip = {0}; next_strip(&op->shape, &strip);)
        for (size_t line = lines.first; line < range_end(lines); line++) {
            float *dx = (float *)op->dx + line * in.w * in.c;
            if (strip.offset == 0)
                zero_floats(dx, in.w * in.c);
            if (sum_readers(op, &strip, line, sums))
                shrink(&strip, sums, in.c, dx);
        }
}

void upsample_backward(Device *device, const UpsampleBackwardOp *op) {
    const UpsampleShape *s = &op->shape;
    const size_t floats = s->in.w * s->in.c + shape_size(s->out) / s->in.h;
    run_rows(cpu_of(device), s->batch * s->in.h, floats, backward_lines, op);
}
