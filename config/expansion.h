// From blocks, `repeat` and `when` to a flat list of layers. docs/blocks.md describes the language.
#pragma once

#include "base/tensor.h"
#include "config/config.h"

enum {
    EXPANSION_MAX_DEPTH = 16, // of blocks inside blocks
    EXPANSION_MAX_REPEAT = 4096,
    EXPANSION_MAX_NAMES = 16384,   // layers, uses of blocks and repetitions, absent ones too
    EXPANSION_MAX_BYTES = 4 << 20, // of the text that is read and written for blocks
};

// Whoever knows the layer types. `add` is given each finished layer in turn, and checks it. It fills in the output's
// shape, which is all 0 for a loss or a metric. The section may move afterwards, but its name and entries do not.
typedef struct {
    bool (*add)(void *context, const ConfigSection *layer, Shape *output, Error *error);
    void *context;
} ShapeFinder;

// Whether the config has a block, a `repeat` or a `when`.
bool expansion_is_needed(const Config *config);
// Whether the name lies below a use of a block or a `repeat`, and is no layer that the config itself has. A section of
// such a name, without a `type`, changes the expansion: it sets keys, and removes those that it leaves empty.
bool expansion_may_make(const Config *config, const char *name);
// Appends the layers of `written` to `flat`. They borrow the names of its files.
bool expansion_append(Config *flat, const Config *written, Shape input, ShapeFinder finder, Error *error);
