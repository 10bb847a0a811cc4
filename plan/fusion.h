// Which layers run as one kernel. A fusion is a chain in which each layer is the only reader of the one before:
//   convolution [+ affine layer, if it folds] [+ sum] [+ activation],  or  affine layer [+ sum] [+ activation].
// Metrics do not count as readers, so they change no fusion.
#pragma once

#include "net/net.h"

// Returns Net.layer_count of them, or NULL if memory ran out.
// `free_epilogues` if a convolution applies its bias and activation without another pass over its output.
Fusion *fusions_find(const Net *net, bool training, bool free_epilogues);
