// A config that builds on others: `include`, `remove` and `remove_from` before its first section, and `before` in one.
// docs/blocks.md describes them.
#pragma once

#include "config/config.h"

enum { INCLUDES_MAX_FILES = 64 };

// What merging must know about keys.
typedef struct {
    bool (*is_path)(const char *section, const char *key);
    const char *(*rival)(const char *section, const char *key); // the key that this one excludes, or NULL
} KeyRules;

// As config_read. Relative paths from included files are rewritten to start from the folder of `path`.
bool includes_read(Config *config, const char *path, const KeyRules *rules, Error *error);
// The same for a text, which lies in no folder and so can include only shipped configs.
bool includes_parse(Config *config, const char *text, size_t length, const char *name, const KeyRules *rules,
                    Error *error);
