// The settings of a `dice_loss`.
#pragma once

#include "net/layer.h"

// As in DiceLossOp.
typedef struct {
    float smoothing;
    size_t first_class;
} DiceTerms;

DiceTerms dice_terms(const Layer *dice);
