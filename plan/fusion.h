// Which layers run as one kernel. A fusion is a chain in which each layer is the only reader of the one before:
//   convolution [+ batch norm, if it folds] [+ add] [+ rectifier],  or  batch norm [+ add] [+ rectifier].
// Metrics do not count as readers, so they change no fusion.
#pragma once

#include "net/type.h"

// One for each layer. Only `anchor` has a meaning where that is another layer.
struct Fusion {
    size_t anchor;         // the first layer of the chain, whose functions do the work of all
    size_t tail;           // the last; the chain runs when its turn comes
    size_t norm, residual; // the norm folded in, and the layer added; or NET_NONE
    Activation activation; // applied last
    // The backward pass needs the activation's input and cannot compute it, so the chain stores that too. It becomes
    // the value of the layer before the activation.
    bool keeps_preactivation;
    bool moments; // a convolution also measures its output for a batch norm
    // When only a max pool reads a rectifier's output, the pool takes over the rectifier's backward pass. It works on
    // the pooled tensors, so that the large one need not be kept.
    bool pool_masks; // of the chain before the pool
    Activation mask; // of the pool
    // The chain's output is not stored: its only reader finishes it while loading it. That is a max pool, or a batch
    // norm whose residual it is.
    bool deferred;
};

// A layer by itself.
Fusion fusion_alone(const Net *net, size_t layer);
// Returns Net.layer_count of them, or NULL if memory ran out.
// `free_epilogues` if a convolution applies its bias and activation without another pass over its output.
Fusion *fusions_find(const Net *net, bool training, bool free_epilogues);
