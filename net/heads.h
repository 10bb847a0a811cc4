// Building a net's losses and metrics: what each compares with, and which labels are valid.
#pragma once

#include "net/builder.h"

extern const SharedKeys head_keys;

// Whether the section's target is a mask.
bool head_reads_mask(const Builder *builder);
// As builder_add_own, for a type that takes head_keys. It refuses a mask. NULL on failure.
Layer *add_head(Builder *builder);
// The same for a type that works per pixel if its target is a mask.
Layer *add_head_for_masks_too(Builder *builder);
// An `expand` for such a type that has nothing more to do.
bool expand_plain_head(Builder *builder, const void *options);
// Refuses `what`, such as "`dice_loss`", as the section's target is no mask. Returns false.
bool refuse_without_mask(Builder *builder, const char *key, const char *what, const char *alternative);
// Once all heads are known.
void settle_targets(Net *net);
