// From drafts to the sections of a config.
#pragma once

#include "interop/onnx/draft.h"

// What the model did to its last layer's output, which the loss does instead.
typedef enum { ENDS_IN_SCORES, ENDS_IN_SOFTMAX, ENDS_IN_SIGMOID } Ending;

typedef struct {
    Draft **layers; // in order, with the data first and the output last
    size_t count;
    Ending ending;
    bool segments; // its output is a map of the input's height and width
} Sections;

// Keeps the layers that lead to the output, and merges biases, gammas, betas and activations into those before them.
bool sections_collect(Importer *importer, Draft *output, Sections *sections);
