// Expands a config's blocks, which may ask for the shapes of their inputs, by building a trial net layer by layer.
#pragma once

#include "net/layer.h"

// As expansion_append in config/expansion.h. It gives no warnings, since net_build will.
bool net_expand_blocks(Config *flat, const Config *written, const LayerRegistry *registry, Shape input, Error *error);
