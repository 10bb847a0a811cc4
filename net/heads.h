// Building a net's losses and metrics: what each compares with, and which labels are valid.
#pragma once

#include "net/builder.h"

extern const SharedKeys head_keys;

// As builder_add_own, for a type that takes head_keys. NULL on failure.
Layer *add_head(Builder *builder);
// An `expand` for such a type that has nothing more to do.
bool expand_plain_head(Builder *builder, const void *options);
// Once all heads are known.
void settle_targets(Net *net);
