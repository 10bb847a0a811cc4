// The heights and widths at which a net gives a map of its input's size with the same weights.
#pragma once

#include "net/reach.h"
#include "trainer/session.h"

static inline size_t *pair_side(Pair *pair, ImageAxis axis) {
    return axis == ALONG_HEIGHT ? &pair->h : &pair->w;
}

// Set the first four members, and zero the rest.
typedef struct {
    const Session *session;
    const size_t *layers; // that give the maps, and must have the input's size; they outlive this
    size_t layer_count;
    bool runs_heads; // the batches hold masks, so losses and metrics run
    Pair own;        // the size that the net was built for
    // Beyond its own length, whether the net takes one repeats with this period. 0 if it takes none that is longer.
    Pair period;
    int8_t *verdicts[ALONG_WIDTH + 1]; // for each length up to own + period: 1 if it is taken, -1 if not, 0 if untried
} NetSizes;

// Call sizes_close whatever happened.
bool sizes_open(NetSizes *sizes, Error *error);
void sizes_close(NetSizes *sizes);

// The least length from `length` on that the net takes; `length` itself if it takes none so long.
size_t sizes_padded(NetSizes *sizes, ImageAxis axis, size_t length);
// Builds the net for an input of this size, without a warning. After a failure there is nothing to free.
bool sizes_build(const NetSizes *sizes, Pair size, Net *net, Error *error);
// For an input of a size from sizes_padded. The stride and the halo also serve the heads that run, but the maps alone
// say whether it is local, so that an auxiliary loss does not change them.
bool sizes_reach(const NetSizes *sizes, Pair padded, Reach *reach, Error *error);
