// Which layers run as one kernel. A fusion is a chain in which each layer is the only reader of the one before:
//   convolution [+ affine layer, if it folds] [+ sum] [+ activation],  or  affine layer [+ sum] [+ activation].
// A chain may also be `deferred` to its reader, as the device allows.
// Metrics do not count as readers, so they change no fusion.
#pragma once

#include "device/device.h"
#include "net/net.h"

// Returns Net.layer_count of them, or NULL if memory ran out.
Fusion *fusions_find(const Net *net, const Device *device, bool training);
