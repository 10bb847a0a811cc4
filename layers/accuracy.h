// The settings of an `accuracy` layer.
#pragma once

#include "net/layer.h"

typedef enum { TIES_LOWER, TIES_HIGHER } Ties;

typedef struct {
    size_t top_k;
    Ties ties;
} AccuracyOptions;

static inline size_t accuracy_top_k(const Layer *accuracy) {
    return ((const AccuracyOptions *)accuracy->settings)->top_k;
}
