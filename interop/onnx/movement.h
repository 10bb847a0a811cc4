// Takes, joins, pads and repeats views along any axis. The caller has checked the arguments against their dims.
#pragma once

#include "interop/onnx/view.h"

// `count` indices, from `first` on at steps of `step`.
const View *view_slice(Importer *importer, const View *view, size_t axis, size_t first, size_t count, size_t step);
const View *view_concat(Importer *importer, const View *const *parts, size_t count, size_t axis);
// `mode` and `value` are those of draft_pad.
const View *view_pad(Importer *importer, const View *view, size_t axis, size_t before, size_t after, const char *mode,
                     double value);
// Repeats axes of size 1.
const View *view_expand(Importer *importer, const View *view, Dims dims);

// The modes of `pad`. draft_pad compares their addresses.
extern const char PAD_MODE_REFLECT[], PAD_MODE_EDGE[];
