// The key `size` in an ONNX formula.
#pragma once

#include "net/layer.h"

typedef struct {
    char text[48];
} SizeTerm;

// The output's height and width, as a list that follows Layer.size_from if there is one.
static inline SizeTerm size_term(const Layer *layer) {
    SizeTerm term;
    if (layer->size_from == NET_NONE)
        snprintf(term.text, sizeof term.text, "[%zu, %zu]", layer->shape.h, layer->shape.w);
    else
        snprintf(term.text, sizeof term.text, "sides(@%zu)", layer->size_from);
    return term;
}
