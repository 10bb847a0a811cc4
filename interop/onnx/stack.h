// Views stacked along a new axis before the batch, as in torch.stack(parts).sum(0). No view can have such an axis, so
// Slot.sequence lists the parts, for a Concat and a reduction along it.
#pragma once

#include "interop/onnx/node.h"

// Notes that Importer.node's output is this view under a new first axis. Returns whether that is all there is to give,
// as it is unless the batch is 1.
bool stack_start(Importer *importer, Value part);
// For a Concat along axis 0, if all its inputs are stacks. Returns the same.
bool stack_join(Importer *importer);
// The parts of an input, or none if it is no stack.
typedef struct {
    const Value *parts;
    size_t count;
} Stack;
Stack stack_of(Importer *importer, size_t input);
