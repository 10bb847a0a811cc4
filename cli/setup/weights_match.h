// Which of a net's tensors a weights file fills, and whether the rest may stay fresh, that is, keep their initial
// values.
#pragma once

#include "interop/weights.h"

typedef struct {
    const Net *net;
    const Weights *weights;
    const char *path;
    bool starts_run; // only then may a tensor stay fresh, and only then does the key `fresh` count
} WeightsMatch;

// NULL if the tensor stays fresh.
const WeightsTensor *weights_match(const WeightsMatch *match, const NetTensor *tensor);
// Lists what is loaded, fresh and unused, and refuses a file that fills nothing, or too little for a test.
bool weights_match_report(const WeightsMatch *match, Error *error);
// Refuses a fresh layer that would spoil the loaded ones or never learn. A new head is fine.
bool weights_match_check_fresh(const WeightsMatch *match, Error *error);
// For a run without weights: refuses a frozen layer that would keep its random values.
bool weights_check_frozen(const Net *net, Error *error);
// The channels, 1 or 3, that the file's first layer takes where the net's takes the other number; otherwise 0.
size_t weights_match_channels(const WeightsMatch *match);
