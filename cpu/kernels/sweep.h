// A convolution pass as windows sliding over a source image. The forward pass is one sweep. The data gradient is one
// sweep over dy, with flipped weights, for each phase of the stride, so that no zero is ever multiplied.
#pragma once

#include "cpu/kernels/product.h"
#include "cpu/kernels/tasks.h"

// Along one axis, place p of `count` is written at first + p · every. Its tap t of `taps` reads the source at
// origin + p · stride + t · dilation, and the kernel at kernel_first + t · kernel_step.
typedef struct {
    size_t count, first, every;
    size_t taps, stride, dilation;
    ptrdiff_t origin;
    ptrdiff_t kernel_first, kernel_step;
} Axis;

typedef struct {
    size_t batch, groups;
    Shape source, result;
    size_t depth, columns; // a group's channels in the source and in the result
    Pair kernel;
    bool backward;
    Axis y, x;
} Sweep;

Sweep sweep_forward(const ConvShape *shape) PER_LEVEL(sweep_forward);
// `phase` is below stride.h · stride.w. Some phases have no places or no taps.
Sweep sweep_backward(const ConvShape *shape, size_t phase) PER_LEVEL(sweep_backward);

static inline size_t sweep_taps(const Sweep *sweep) {
    return sweep->y.taps * sweep->x.taps;
}

// Whether each place reads just its own pixel, so that lines are runs of pixels in both tensors.
static inline bool sweep_is_pointwise(const Sweep *sweep) {
    return sweep->kernel.h * sweep->kernel.w == 1 && sweep->y.origin == 0 && sweep->x.origin == 0 &&
           sweep->y.stride * sweep->x.stride * sweep->y.every * sweep->x.every == 1 &&
           sweep->source.h == sweep->result.h && sweep->source.w == sweep->result.w;
}

// A line is one row of places in one image.
static inline size_t sweep_lines(const Sweep *sweep) {
    return sweep->batch * sweep->y.count;
}

// Where a line starts in the result, in floats.
static inline size_t sweep_result_line(const Sweep *sweep, size_t line) {
    const size_t row =
        line / sweep->y.count * sweep->result.h + sweep->y.first + line % sweep->y.count * sweep->y.every;
    return (row * sweep->result.w + sweep->x.first) * sweep->result.c;
}

// Where the sweep's tap lies among the kernel's h·w taps.
static inline size_t sweep_kernel_tap(const Sweep *sweep, size_t tap) {
    const ptrdiff_t y = sweep->y.kernel_first + (ptrdiff_t)(tap / sweep->x.taps) * sweep->y.kernel_step;
    const ptrdiff_t x = sweep->x.kernel_first + (ptrdiff_t)(tap % sweep->x.taps) * sweep->x.kernel_step;
    return (size_t)y * sweep->kernel.w + (size_t)x;
}

// What some lines, which may be none, read of the source and write of the result; for prefetching.
Region source_region(const Sweep *sweep, const float *source, Range lines, Range channels) PER_LEVEL(source_region);
Region result_region(const Sweep *sweep, const float *result, Range lines, Range channels) PER_LEVEL(result_region);

// The windows of some lines: tap (ty, tx) of place p in the i-th line has its channels at
//   base[lines[i] + p · place + ty · tap.h + tx · tap.w].
typedef struct {
    const float *base;
    uint32_t *lines;
    size_t place;
    Pair tap;
} Windows;

// Whether no window reaches outside the source, so that windows_in_place serves.
bool sweep_is_inside(const Sweep *sweep) PER_LEVEL(sweep_is_inside);
Windows windows_in_place(const Sweep *sweep, const float *source, Range lines, size_t first_channel, uint32_t *table)
    PER_LEVEL(windows_in_place);

// Copies the pixels that the lines read, with their padding, `pixel` floats apart.
Windows windows_staged(const Sweep *sweep, const float *source, Range lines, Range channels, size_t pixel, float *stage,
                       uint32_t *table) PER_LEVEL(windows_staged);
// The most pixels that windows_staged writes for any run of so many lines.
size_t staged_pixels(const Sweep *sweep, size_t lines) PER_LEVEL(staged_pixels);
