// The sizes of image for which one export of a segmenter is right.
#pragma once

#include "interop/model.h"

// The metadata entry in which an export with a free height and width keeps those of its training, as HxW.
#define ONNX_TRAINED_SIZE "trained_size"

// The height may differ from the net's own by any multiple of the result's `h`, and the width likewise. Zeros if the
// net is no segmenter, or suits its own size only.
Pair onnx_size_steps(const Model *model);

// What the layer's `onnx` hook prints. The caller frees it. NULL if memory ran out.
char *onnx_formula_of(const Layer *layer);
