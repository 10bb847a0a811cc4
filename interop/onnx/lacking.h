// The message for operators that ctrain lacks.
#pragma once

#include "interop/onnx/importer.h"

// Names each operator among these nodes, with as many of its nodes as the message has room for. Returns NULL.
void *refuse_lacking(Importer *importer, const OnnxNode *const *nodes, size_t count);
