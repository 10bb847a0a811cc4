// A config that `ctrain init` is about to write, and how its lines are printed. Users' names go only into values, never
// into comments. A `comment` may be NULL.
#pragma once

#include "cli/init/recipe.h"

typedef struct {
    const char *path;          // where the config will lie
    const ConfigSection *sets; // as sets_find gives it
    const Facts *facts;
    const Recipe *recipe;
    const BaseNet *base; // or NULL
} ConfigDraft;

void draft_line(FILE *out, const char *comment, const char *format, ...) PRINTF_LIKE(3);
// Quotes the value if it needs that.
void draft_text(FILE *out, const char *comment, const char *key, const char *value);
// A section's name that the base does not have yet.
LayerName draft_free_name(const ConfigDraft *draft, const char *wanted);
// Starts a section under such a name.
void draft_section(FILE *out, const ConfigDraft *draft, const char *name, const char *type, const char *comment);
