#include "trainer/config_changes.h"

#include "base/log.h"
#include "base/random.h"

#include <ctype.h>
#include <stdlib.h>
#include <string.h>

#define REMEDY "; undo that, or start a new run from the checkpoint with --weights and another --out"

// Spaces do not count, nor the spelling of a number, nor letter case outside the names of layers and files.
bool config_same_text(const char *key, const char *a, const char *b) {
    if (!a || !b)
        return a == b;
    const bool exact_case =
        strcmp(key, "input") == 0 || strcmp(key, "monitor") == 0 || strcmp(key, "freeze") == 0 || strchr(a, '/');
    char *a_end = NULL;
    char *b_end = NULL;
    if (strtod(a, &a_end) == strtod(b, &b_end) && a_end > a && b_end > b && !*a_end && !*b_end)
        return true;
    for (;; a++, b++) {
        a += strspn(a, " \t");
        b += strspn(b, " \t");
        if (exact_case ? *a != *b : tolower((unsigned char)*a) != tolower((unsigned char)*b))
            return false;
        if (!*a)
            return true;
    }
}

bool config_same_value(const Config *a, const Config *b, const char *section, const char *key) {
    return config_same_text(key, config_value(config_section(a, section), key),
                            config_value(config_section(b, section), key));
}

void config_place_key(const ConfigSection *section, const char *key, size_t *placed) {
    const ConfigEntry *found = config_entry(section, key);
    if (!found)
        return;
    const ConfigEntry entry = *found;
    ConfigEntry *next = &section->entries[(*placed)++];
    memmove(next + 1, next, (size_t)(found - next) * sizeof entry);
    *next = entry;
}

void config_order_keys_as(Config *config, const Config *model) {
    for (size_t i = 0; i < config->section_count; i++) {
        const ConfigSection *section = config_section(model, config->sections[i].name);
        for (size_t k = 0, placed = 0; section && k < section->entry_count; k++)
            config_place_key(&config->sections[i], section->entries[k].key, &placed);
    }
}

const char *config_next_change(const ConfigSection *before, const ConfigSection *after, size_t *cursor) {
    const size_t before_count = before ? before->entry_count : 0;
    const size_t after_count = after ? after->entry_count : 0;
    while (*cursor < before_count + after_count) {
        const size_t i = (*cursor)++;
        const char *key = i < before_count ? before->entries[i].key : after->entries[i - before_count].key;
        if (i < before_count ? !config_same_text(key, before->entries[i].value, config_value(after, key))
                             : !config_entry(before, key))
            return key;
    }
    return NULL;
}

static const char *shown(const ConfigSection *section, const char *key) {
    const char *value = config_value(section, key);
    return value ? value : "not set";
}

static bool fail_changed(const ConfigSection *before, const ConfigSection *after, const char *key, Error *error) {
    return fail_config(error, after, key, "cannot resume a changed net: `%s` was %s and is now %s" REMEDY, key,
                       shown(before, key), shown(after, key));
}

static const ConfigSection *next_layer(const Config *config, size_t *cursor) {
    while (*cursor < config->section_count)
        if (config_is_layer(&config->sections[(*cursor)++]))
            return &config->sections[*cursor - 1];
    return NULL;
}

static bool check_layers(const Config *stored, const Config *current, Error *error) {
    for (size_t old_cursor = 0, new_cursor = 0;;) {
        const ConfigSection *before = next_layer(stored, &old_cursor);
        const ConfigSection *after = next_layer(current, &new_cursor);
        if (!before && !after)
            return true;
        if (before && (!after || !config_section(current, before->name)))
            return fail_input(error, "%s: cannot resume a changed net: the layer [%s] is gone" REMEDY, current->file,
                              before->name);
        if (!before || strcmp(before->name, after->name) != 0)
            return fail_config(error, after, NULL, "cannot resume a changed net: this layer %s" REMEDY,
                               config_section(stored, after->name) ? "has moved" : "is new");
        size_t cursor = 0;
        for (const char *key; (key = config_next_change(before, after, &cursor));)
            if (strcmp(key, "algorithm") != 0 && strcmp(key, "fresh") != 0)
                return fail_changed(before, after, key, error);
    }
}

bool config_same_layers(const Config *a, const Config *b) {
    Error difference;
    return check_layers(a, b, &difference);
}

static void tell_changes(const Config *stored, const Config *current, const char *name) {
    const ConfigSection *before = config_section(stored, name);
    const ConfigSection *after = config_section(current, name);
    size_t cursor = 0;
    for (const char *key; (key = config_next_change(before, after, &cursor));)
        log_info("changed: [%s] %s was %s and is now %s", name, key, shown(before, key), shown(after, key));
}

bool config_check_changes(const Config *stored, const Config *current, Error *error) {
    if (!config_same_value(stored, current, "data", "shape"))
        return fail_changed(config_section(stored, "data"), config_section(current, "data"), "shape", error);
    if (!config_same_value(stored, current, "train", "freeze"))
        return fail_changed(config_section(stored, "train"), config_section(current, "train"), "freeze", error);
    if (!check_layers(stored, current, error))
        return false;
    tell_changes(stored, current, "train");
    tell_changes(stored, current, "data");
    return true;
}

uint64_t config_fingerprint(const Config *config) {
    uint64_t hash = 0;
    for (const ConfigSection *section = config->sections; section < config->sections + config->section_count;
         section++) {
        if (strcmp(section->name, "data") == 0)
            continue;
        hash = random_key(hash, section->name);
        for (size_t i = 0; i < section->entry_count; i++)
            if (strcmp(section->entries[i].key, "weights") != 0)
                hash = random_key(random_key(hash, section->entries[i].key), section->entries[i].value);
    }
    return hash;
}
