// A section under its name in the expansion, and the sections without a `type` that change one such.
#pragma once

#include "base/key_table.h"
#include "config/blocks.h"

// It borrows the keys and values, and must not move.
typedef struct {
    ConfigSection section;
    char name[CONFIG_MAX_NAME + 1];
    ConfigEntry entries[CONFIG_MAX_KEYS];
    const ConfigSection *change; // the section that changes it, or NULL
} Instance;

// Zeroed, it is empty.
typedef struct {
    KeyTable names;                 // numbers the sections
    const ConfigSection **sections; // NULL once applied
} Changes;

// Its name is PREFIX.NAME, or NAME if the prefix is NULL.
bool instance_start(Instance *instance, const ConfigSection *model, const char *prefix, const char *name, Error *error);
void instance_drop_key(Instance *instance, const char *key);
// A name's key in a KeyTable.
uint64_t instance_key(const char *name);

bool changes_find(Changes *changes, const Config *written, const Blocks *blocks, Error *error);
// Applies the one that has the instance's name, if any.
bool changes_apply(Changes *changes, Instance *instance, Error *error);
// Refuses one that found nothing to change.
bool changes_check_applied(const Changes *changes, const Config *flat, Error *error);
void changes_free(Changes *changes);
