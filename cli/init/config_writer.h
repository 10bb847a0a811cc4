// The text of the config that `ctrain init` writes. Users' names go only into values, never into comments.
#pragma once

#include "cli/init/recipe.h"

typedef struct {
    const char *path;          // where the config will lie
    const ConfigSection *sets; // as sets_find gives it
    const Facts *facts;
    const Recipe *recipe;
    const BaseNet *base; // or NULL
} ConfigDraft;

// The caller frees it. NULL if memory ran out.
char *config_writer_text(const ConfigDraft *draft);
