// Padding and cropping, a line of the result at a time.
#include "cpu/kernels/operations.h"
#include "cpu/kernels/streaming.h"
#include "device/padding.h"

// The output's columns that lie over the input.
static Range inner_columns(const PadShape *s) {
    const ptrdiff_t end = (ptrdiff_t)s->in.w + s->left;
    const size_t first = s->left > 0 ? min_size((size_t)s->left, s->out.w) : 0;
    return (Range){first, (end > 0 ? min_size((size_t)end, s->out.w) : 0) - first};
}

static void fill_floats(float *to, float value, size_t count) {
    for (size_t i = 0; i < count; i += LANES)
        store_up_to(to + i, splat(value), count - i);
}

static void pad_line(const PadShape *s, const float *x, float *y) {
    const size_t channels = s->in.c;
    const Range inner = inner_columns(s);
    for (size_t column = 0; column < s->out.w;) {
        const size_t count = column == inner.first && inner.count ? inner.count : 1;
        const int32_t source = pad_source(pad_columns(s), (int32_t)column);
        if (source < 0)
            fill_floats(y + column * channels, s->value, channels);
        else
            copy_ahead(y + column * channels, x + (size_t)source * channels, count * channels);
        column += count;
    }
}

static void pad_lines(const void *context, Range lines, size_t thread) {
    (void)thread;
    const PadOp *op = context;
    const PadShape *s = &op->shape;
    for (size_t line = lines.first; line < range_end(lines); line++) {
        const int32_t row = pad_source(pad_rows(s), (int32_t)(line % s->out.h));
        float *y = (float *)op->y + line * s->out.w * s->out.c;
        if (row < 0)
            fill_floats(y, s->value, s->out.w * s->out.c);
        else
            pad_line(s, (const float *)op->x + (line / s->out.h * s->in.h + (size_t)row) * s->in.w * s->in.c, y);
    }
}

void pad(Device *device, const PadOp *op) {
    const PadShape *s = &op->shape;
    run_rows(cpu_of(device), s->batch * s->out.h, s->out.w * s->out.c, pad_lines, op);
}

static void add_line(const PadShape *s, const float *dy, float *dx) {
    const size_t channels = s->in.c;
    const Range inner = inner_columns(s);
    for (size_t column = 0; column < s->out.w;) {
        const size_t count = column == inner.first && inner.count ? inner.count : 1;
        const int32_t source = pad_source(pad_columns(s), (int32_t)column);
        for (size_t i = 0; source >= 0 && i < count * channels; i += LANES) {
            const size_t left = count * channels - i;
            float *sum = dx + (size_t)source * channels + i;
            store_up_to(sum, load_up_to(sum, left) + load_ahead(dy + column * channels + i, left), left);
        }
        column += count;
    }
}

static void gradient_lines(const void *context, Range lines, size_t thread) {
    (void)thread;
    const PadBackwardOp *op = context;
    const PadShape *s = &op->shape;
    for (size_t line = lines.first; line < range_end(lines); line++) {
        const float *dy = (const float *)op->dy + line / s->in.h * shape_size(s->out);
        float *dx = (float *)op->dx + line * s->in.w * s->in.c;
        zero_floats(dx, s->in.w * s->in.c);
        for (int region = 0; region < PAD_REGIONS; region++) {
            const PadRun rows = pad_readers(pad_rows(s), (int32_t)(line % s->in.h), region);
            for (int32_t row = rows.first; row < rows.end; row++)
                add_line(s, dy + (size_t)row * s->out.w * s->out.c, dx);
        }
    }
}

void pad_backward(Device *device, const PadBackwardOp *op) {
    const PadShape *s = &op->shape;
    run_rows(cpu_of(device), s->batch * s->in.h, s->in.w * s->in.c, gradient_lines, op);
}
