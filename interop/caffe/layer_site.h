// What the translation of one of Caffe's layers works with.
#pragma once

#include "interop/caffe/translation.h"
#include "net/layer.h"

// What a `top` names.
typedef struct {
    const char *name;
    const char *section; // that yields it, or "data" or "label"
    Shape shape;         // Caffe's axes after the batch, then ones; a side that only the data can tell is 0
    size_t rank;         // Caffe's axes, with that of the batch
    // Dense layers and losses read a map as a vector, so a flattening gets a section only once another layer needs it.
    const char *flattened_by;   // the Caffe layer's name, if `section` yields a map and the blob is a vector
    const char *vector_section; // that section, once it is there
    bool open;                  // nothing has read it and it has no activation, so its section may still take one
} Blob;

typedef struct {
    TextField *layer, *settings; // the layer's message, and its TYPE_param
    const char *name, *section;
    bool fused; // the section is that of its input
    Blob *inputs[NET_MAX_INPUTS];
    size_t input_count;
    Blob output;      // starts as the first input
    bool has_weights; // in a .caffemodel
} LayerSite;

// The number of the axis that a field names, which may count from the last. Refuses one that the first input lacks.
size_t take_axis(Translation *t, LayerSite *site, TextField *message, const char *name, int64_t preset);
// Refuses any axis but that of the channels.
void take_channel_axis(Translation *t, LayerSite *site, TextField *message, const char *name);
// The size of an axis from 1 to 3.
static inline size_t *shape_side(Shape *shape, size_t axis) {
    return axis == 1 ? &shape->c : axis == 2 ? &shape->h : &shape->w;
}
