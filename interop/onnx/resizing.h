// The ways in which models resize images, as layers that hold no height or width, so that a segmenter takes any image.
#pragma once

#include "interop/onnx/sections.h"
#include "interop/onnx/view.h"
#include "net/layer.h"

// A placement in which each axis that `dims` changes is alone on the rows or on the columns. Fails if there is none.
bool placement_resizing(const View *view, Dims dims, Placement *placement);
// `to_match` says that the model takes the size from another tensor, whatever the ratio.
const View *view_resize(Importer *importer, const View *view, Dims dims, const Placement *placement, UpsampleMode mode,
                        bool to_match);

// A Reshape that joins an Expand's copies to the axes before them repeats pixels. NULL if this one does not.
const View *view_join_copies(Importer *importer, const View *view, Dims dims);
// From [1, C · side², H, W] to [1, C, H · side, W · side], as PyTorch's PixelShuffle does it.
const View *view_shuffle_pixels(Importer *importer, const View *view, size_t side);

// Gives each UPSAMPLE its `factor` or `size`, once the sections have names.
bool resizing_state_sizes(Importer *importer, const Sections *sections);
