// The definitions of blocks in a config: each section with `type = block`, its parameters, and its layers, which are
// the sections named BLOCK.LAYER.
#pragma once

#include "config/config.h"

enum { BLOCKS_MAX = 256 };

typedef struct {
    const ConfigSection *section;
    ConfigSection parameters; // each with its default, which is empty if there is none
} BlockDefinition;

typedef struct {
    BlockDefinition *items;
    size_t count;
    const BlockDefinition *
        *owners; // for each section of the config, the block that it defines or is a layer of; or NULL
} Blocks;

bool block_is_defined_by(const ConfigSection *section);
// Whether the name is OUTER.SOMETHING.
bool name_is_below(const char *name, const char *outer);
// The definition that the section is, or is a layer of; or NULL.
const ConfigSection *block_around(const Config *config, const ConfigSection *section);
// They point into the config. After a failure there is nothing to free.
bool blocks_find(Blocks *blocks, const Config *config, Error *error);
void blocks_free(Blocks *blocks);
// The block that a `type` names, in any letter case; or NULL. It comes before a built-in type of that name, so that a
// new built-in type changes no config.
const BlockDefinition *blocks_named(const Blocks *blocks, const char *type);
// Refuses a key of `section` that is neither one of the block's parameters nor among `others`, which ends with NULL.
bool block_check_keys(const BlockDefinition *block, const ConfigSection *section, const char *const *others,
                      Error *error);
