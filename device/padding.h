// Which pixels of a PadOp's input and output belong together, for both devices' kernels.
#pragma once

#include "device/operations.h"

typedef struct {
    PadMode mode;
    int32_t in, out, offset;
} PadAxis;

SHARED_INLINE PadAxis pad_rows(const PadShape *s) {
    const PadAxis axis = {s->mode, (int32_t)s->in.h, (int32_t)s->out.h, s->top};
    return axis;
}

SHARED_INLINE PadAxis pad_columns(const PadShape *s) {
    const PadAxis axis = {s->mode, (int32_t)s->in.w, (int32_t)s->out.w, s->left};
    return axis;
}

// The input that an output shows, or -1 for the constant.
SHARED_INLINE int32_t pad_source(PadAxis axis, int32_t output) {
    const int32_t at = output - axis.offset, last = axis.in - 1;
    const int32_t nearest = at < 0 ? 0 : at > last ? last : at;
    if (at == nearest || axis.mode == PAD_EDGE)
        return nearest;
    return axis.mode == PAD_REFLECT ? nearest - (at - nearest) : -1;
}

// The outputs from `first` up to `end`, which may be none.
typedef struct {
    int32_t first, end;
} PadRun;

enum { PAD_BEFORE, PAD_WITHIN, PAD_AFTER, PAD_REGIONS };

// The outputs in one region that show an input.
SHARED_INLINE PadRun pad_readers(PadAxis axis, int32_t input, int region) {
    const int32_t border = region == PAD_BEFORE ? 0 : axis.in - 1;
    PadRun run = {0, 0};
    if (region == PAD_WITHIN || (axis.mode == PAD_REFLECT && input != border)) {
        run.first = axis.offset + (region == PAD_WITHIN ? input : border - (input - border));
        run.end = run.first + 1;
    } else if (axis.mode == PAD_EDGE && input == border) {
        run.first = region == PAD_BEFORE ? 0 : axis.offset + axis.in;
        run.end = region == PAD_BEFORE ? axis.offset : axis.out;
    }
    run.first = run.first < 0 ? 0 : run.first;
    run.end = run.end > axis.out ? axis.out : run.end;
    return run;
}
