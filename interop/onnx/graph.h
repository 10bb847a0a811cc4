// Walks an ONNX graph from its input to its first output, and drafts the layers.
#pragma once

#include "interop/onnx/draft.h"

// Returns the layer that gives that output. The data is the first of Importer.drafts.
Draft *graph_read(Importer *importer);
