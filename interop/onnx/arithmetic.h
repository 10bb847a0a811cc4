// Sums, products and reductions of views, along any axes.
#pragma once

#include "interop/onnx/fold.h"
#include "interop/onnx/view.h"

// As make_combination, for views of one rank that broadcast.
const View *view_combine(Importer *importer, DraftKind kind, const View *a, const View *b, double b_factor);
// The reduced axes get size 1. It does not take REDUCE_PRODUCT.
const View *view_reduce(Importer *importer, const View *view, unsigned axes, Reduction reduction);

// A SCALE or a PRELU with `constant` as one of its tensors. The constant has the view's rank, and broadcasts to it.
const View *view_weigh(Importer *importer, const View *view, DraftKind kind, size_t tensor, const Constant *constant,
                       bool learnt);
