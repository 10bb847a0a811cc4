#include "cpu/kernels/sweep.h"

static Axis axis_forward(size_t count, size_t kernel, size_t stride, size_t pad, size_t dilation) {
    return (Axis){.count = count,
                  .every = 1,
                  .taps = kernel,
                  .stride = stride,
                  .dilation = dilation,
                  .origin = -(ptrdiff_t)pad,
                  .kernel_step = 1};
}

// Input i = phase + p · stride gets dy[(i + pad - k · dilation) / stride] from each kernel tap k for which that
// divides.
static Axis axis_backward(size_t size, size_t kernel, size_t stride, size_t pad, size_t dilation, size_t phase) {
    Axis axis = {.count = size > phase ? divide_up(size - phase, stride) : 0,
                 .first = phase,
                 .every = stride,
                 .stride = 1,
                 .dilation = 1};
    for (ptrdiff_t k = (ptrdiff_t)kernel - 1; k >= 0; k--) {
        const ptrdiff_t reach = (ptrdiff_t)(phase + pad) - k * (ptrdiff_t)dilation;
        if (reach % (ptrdiff_t)stride != 0)
            continue;
        if (axis.taps == 0) {
            axis.origin = reach / (ptrdiff_t)stride;
            axis.kernel_first = k;
        } else if (axis.taps == 1) {
            axis.dilation = (size_t)(reach / (ptrdiff_t)stride - axis.origin);
            axis.kernel_step = k - axis.kernel_first;
        }
        axis.taps++;
    }
    return axis;
}

Sweep sweep_forward(const ConvShape *s) {
    return (Sweep){.batch = s->batch,
                   .groups = s->groups,
                   .source = s->in,
                   .result = s->out,
                   .depth = s->in.c / s->groups,
                   .columns = s->out.c / s->groups,
                   .kernel = s->kernel,
                   .y = axis_forward(s->out.h, s->kernel.h, s->stride.h, s->pad.h, s->dilation.h),
                   .x = axis_forward(s->out.w, s->kernel.w, s->stride.w, s->pad.w, s->dilation.w)};
}

Sweep sweep_backward(const ConvShape *s, size_t phase) {
    return (Sweep){.batch = s->batch,
                   .groups = s->groups,
                   .source = s->out,
                   .result = s->in,
                   .depth = s->out.c / s->groups,
                   .columns = s->in.c / s->groups,
                   .kernel = s->kernel,
                   .backward = true,
                   .y = axis_backward(s->in.h, s->kernel.h, s->stride.h, s->pad.h, s->dilation.h, phase / s->stride.w),
                   .x = axis_backward(s->in.w, s->kernel.w, s->stride.w, s->pad.w, s->dilation.w, phase % s->stride.w)};
}

static Region pixels_region(const float *first, size_t pixels, size_t step, Range channels) {
    if (step == channels.count)
        return region_of(first, pixels * step);
    return (Region){first + channels.first, channels.count, pixels, step};
}

// The source row, counted through the batch, that one of a line's taps reads; or the nearest inside the image.
static size_t source_row(const Sweep *sweep, size_t line, size_t tap) {
    const Axis *y = &sweep->y;
    const ptrdiff_t row = y->origin + (ptrdiff_t)(line % y->count * y->stride + tap * y->dilation);
    return line / y->count * sweep->source.h + (row < 0 ? 0 : min_size((size_t)row, sweep->source.h - 1));
}

Region source_region(const Sweep *sweep, const float *source, Range lines, Range channels) {
    if (lines.count == 0)
        return (Region){0};
    const size_t first = source_row(sweep, lines.first, 0),
                 last = source_row(sweep, range_end(lines) - 1, sweep->y.taps - 1);
    const size_t step = sweep->x.taps == 1 && sweep->source.w % sweep->x.stride == 0 ? sweep->x.stride : 1;
    return pixels_region(source + first * sweep->source.w * sweep->source.c,
                         (last + 1 - first) * sweep->source.w / step, step * sweep->source.c, channels);
}

Region result_region(const Sweep *sweep, const float *result, Range lines, Range channels) {
    if (lines.count == 0)
        return (Region){0};
    const size_t pixels = ((lines.count - 1) * sweep->y.every + 1) * sweep->x.count;
    return pixels_region(result + sweep_result_line(sweep, lines.first), pixels, sweep->x.every * sweep->result.c,
                         channels);
}

// With a single tap, the pixels that the stride passes over are not staged.
static size_t source_step(const Axis *axis) {
    return axis->taps == 1 ? axis->stride : 1;
}

static size_t staged_stride(const Axis *axis) {
    return axis->stride / source_step(axis);
}

static size_t staged_length(const Axis *axis, size_t places) {
    return (places - 1) * staged_stride(axis) + (axis->taps - 1) * axis->dilation + 1;
}

static bool axis_is_inside(const Axis *axis, size_t size) {
    return axis->origin >= 0 &&
           (size_t)axis->origin + (staged_length(axis, axis->count) - 1) * source_step(axis) < size;
}

bool sweep_is_inside(const Sweep *sweep) {
    return axis_is_inside(&sweep->y, sweep->source.h) && axis_is_inside(&sweep->x, sweep->source.w);
}

Windows windows_in_place(const Sweep *sweep, const float *source, Range lines, size_t first_channel, uint32_t *table) {
    const size_t pixel = sweep->source.c, row = sweep->source.w * pixel;
    for (size_t i = 0; i < lines.count; i++) {
        const size_t image = (lines.first + i) / sweep->y.count, place = (lines.first + i) % sweep->y.count;
        table[i] = (uint32_t)((image * sweep->source.h + (size_t)sweep->y.origin + place * sweep->y.stride) * row);
    }
    return (Windows){source + (size_t)sweep->x.origin * pixel + first_channel,
                     table,
                     sweep->x.stride * pixel,
                     {sweep->y.dilation * row, sweep->x.dilation * pixel}};
}

size_t staged_pixels(const Sweep *sweep, size_t lines) {
    const size_t images = min_size(lines, (lines + sweep->y.count - 2) / sweep->y.count + 1);
    const size_t rows = lines * staged_stride(&sweep->y) + images * (staged_length(&sweep->y, 1) - 1);
    return rows * staged_length(&sweep->x, sweep->x.count);
}

// The staged pixels of a row that lie inside the source.
static Range inside_pixels(const Axis *axis, size_t size) {
    const size_t width = staged_length(axis, axis->count), step = source_step(axis);
    const size_t first = axis->origin < 0 ? min_size(divide_up((size_t)-axis->origin, step), width) : 0;
    const ptrdiff_t room = (ptrdiff_t)size - axis->origin;
    const size_t end = room > 0 ? min_size(divide_up((size_t)room, step), width) : 0;
    return (Range){first, end - min_size(first, end)};
}

static void copy_pixels(float *to, size_t to_step, const float *from, size_t from_step, size_t pixels,
                        size_t channels) {
    if (to_step == channels && from_step == channels) {
        copy_floats(to, from, pixels * channels);
        return;
    }
    for (size_t i = 0; i < pixels; i++)
        copy_floats(to + i * to_step, from + i * from_step, channels);
}

Windows windows_staged(const Sweep *sweep, const float *source, Range lines, Range channels, size_t pixel, float *stage,
                       uint32_t *table) {
    const Axis *y = &sweep->y, *x = &sweep->x;
    const Shape shape = sweep->source;
    const size_t row = staged_length(x, x->count) * pixel;
    const Range inside = inside_pixels(x, shape.w);
    const size_t first_x = (size_t)(x->origin + (ptrdiff_t)(inside.first * source_step(x)));
    float *to = stage;
    for (size_t done = 0; done < lines.count;) {
        const size_t image = (lines.first + done) / y->count;
        const Range places = range_from((lines.first + done) % y->count, lines.count - done, y->count);
        for (size_t i = 0; i < places.count; i++)
            table[done++] = (uint32_t)((size_t)(to - stage) + i * staged_stride(y) * row);
        const size_t rows = staged_length(y, places.count);
        for (size_t i = 0; i < rows; i++, to += row) {
            const size_t source_y = (size_t)y->origin + places.first * y->stride + i * source_step(y);
            if (source_y >= shape.h || inside.count == 0) { // unsigned, so also false for a row above the image
                zero_floats(to, row);
                continue;
            }
            const float *from = source + ((image * shape.h + source_y) * shape.w + first_x) * shape.c + channels.first;
            zero_floats(to, inside.first * pixel);
            copy_pixels(to + inside.first * pixel, pixel, from, source_step(x) * shape.c, inside.count, channels.count);
            zero_floats(to + range_end(inside) * pixel, row - range_end(inside) * pixel);
        }
    }
    return (Windows){stage, table, staged_stride(x) * pixel, {y->dilation * row, x->dilation * pixel}};
}
