// Expands a config's blocks, which may ask for the shapes of their inputs, by building a trial net layer by layer. That
// net does not ask whether its losses and metrics suit their labels, so it serves before those are known.
#pragma once

#include "net/layer.h"

// As expansion_append in config/expansion.h. It gives no warnings, since net_build will.
bool net_expand_blocks(Config *flat, const Config *written, const LayerRegistry *registry, Shape input, Error *error);

// A loss or metric whose target is `label`, and the shape of its input.
typedef struct {
    const LayerType *type;
    Shape shape;
} LabelReader;

// Those of a config with or without blocks, up to its first fault. Returns their number.
size_t net_find_label_readers(const Config *written, const LayerRegistry *registry, Shape input,
                              LabelReader readers[MAX_HEADS]);
