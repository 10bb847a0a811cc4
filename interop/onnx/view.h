// A value of the graph that depends on the data: a layer's output, seen with other axes or in another order.
//
// Reshape and Transpose change only the view. An operator asks for its axes to be placed on a layer's C, H and W, and
// a `reshape` or `channel_shuffle` layer is made only if they do not lie there already.
#pragma once

#include "interop/onnx/draft.h"

// Some values at even steps in the layer's output, counted in C,H,W order.
typedef struct {
    size_t size, stride;
} Run;

typedef struct View {
    Draft *layer;
    Dims dims;          // of one sample: the graph's, with the first size divided by the batch
    Run runs[MAX_RANK]; // nested, the outermost first, they list its values in row-major order
    size_t run_count;
    const OnnxNode *mover;         // the node that last changed that order, or NULL
    const struct View *unexpanded; // for the result of an Expand, its input; an operator that broadcasts takes that
} View;

typedef enum { ON_CHANNELS, ON_ROWS, ON_COLUMNS } Role;

// How axes lie in a layer's output.
typedef struct {
    size_t order[MAX_RANK]; // the axes, from the outermost of the channels to the innermost of the columns
    Role roles[MAX_RANK];   // by axis
    size_t width;           // unless 0, no axis is on the columns, and those on the rows fill an image this wide
} Placement;

// In the sets of axes here, bit i stands for axis i.
static inline unsigned axes_from(size_t first, size_t rank) {
    return (1U << rank) - (1U << first);
}

// The placement that needs no layer, if there is one.
bool placement_present(const View *view, Placement *placement);
// Axis 1 on the channels, and the last on the columns, as a convolution takes them.
Placement placement_image(size_t rank);
// The last axis on the channels, and the one before it on the columns, as TensorFlow has them.
Placement placement_channels_last(size_t rank);
// Just these axes on the channels.
Placement placement_channels(const View *view, unsigned axes);
// The axis as the outermost of the channels, so that each of its indices has a range of them.
Placement placement_leading(const View *view, size_t axis);
// The axis alone on the rows or on the columns.
Placement placement_along(const View *view, size_t axis);
// For two views of one rank: on each of C, H and W, either is whole or has size 1.
Placement placement_pair(const View *a, const View *b);
Shape placement_shape(const Placement *placement, Dims dims);
// The axes of a size above 1 that have the role.
unsigned placement_axes(const Placement *placement, Dims dims, Role role);

// A layer that holds the view in that placement; and the reverse.
Draft *view_place(Importer *importer, const View *view, const Placement *placement);
const View *view_of(Importer *importer, Draft *layer, Dims dims, const Placement *placement);
// The same view of another layer of the same shape.
const View *view_over(Importer *importer, const View *view, Draft *layer);

// The dims are those of one sample.
const View *view_reshape(Importer *importer, const View *view, Dims dims);
const View *view_transpose(Importer *importer, const View *view, const size_t *order);
