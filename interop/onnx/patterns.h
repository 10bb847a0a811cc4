// Makes element-wise layers. Where one completes an activation or a norm that the graph spells out in many nodes,
// the result is that one layer instead, and the parts before it are left unread.
#pragma once

#include "interop/onnx/draft.h"

Draft *make_activation(Importer *importer, Draft *x, Activation activation);
Draft *make_function(Importer *importer, Draft *x, double (*function)(double));
Draft *make_power(Importer *importer, Draft *x, PowerTerms terms);
Draft *make_affine(Importer *importer, Draft *x, double factor, double shift);
// Either bound may be infinite.
Draft *make_clip(Importer *importer, Draft *x, double low, double high);
// An ADD of a and b_factor · b, a MUL or a MAX, of shapes that broadcast.
Draft *make_combination(Importer *importer, DraftKind kind, Draft *a, Draft *b, double b_factor);

// Whether one power does the work of `outer` after `inner`.
bool powers_compose(PowerTerms inner, PowerTerms outer, PowerTerms *both);
