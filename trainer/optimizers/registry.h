// The optimisers that `optimizer` in [train] can name.
#pragma once

#include "device/update_rules.h"

#include <stdbool.h>

typedef struct {
    UpdateRule rule;
    // How checkpoints name UpdateOp's a and b; the second may be NULL. States that mean different things have different
    // names, so that none is resumed under the wrong rule.
    const char *states[2];
} UpdateMethod;

typedef struct {
    UpdateMethod method;
    UpdateMethod caffe_method; // under `update_style = caffe`; zeroed if that is the same
    const char *keys;          // those of momentum, nesterov, beta1, beta2 and epsilon that it reads
    double beta2, epsilon;     // the defaults
    bool corrects_bias;        // Adam's correction of both moments; its momentum is then beta1
} Optimizer;

// In the same order. The names end with NULL.
extern const char *const optimizer_names[];
extern const Optimizer optimizers[];
