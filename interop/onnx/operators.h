// The operators that an import knows. Each reads Importer.node and gives its outputs.
#pragma once

#include "interop/onnx/node.h"

typedef struct {
    const char *name;
    void (*read)(Importer *, int variant);
    int variant;         // tells apart operators that share their function
    bool constants_only; // it cannot take what depends on the data
} Operator;

// Each ends with a NULL name. An operator of fold.h works on constants whether or not it is listed here.
extern const Operator shape_operators[], index_operators[], arithmetic_operators[], window_operators[],
    resize_operators[], norm_operators[];
