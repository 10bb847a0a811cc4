#include "config/instance.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>

uint64_t instance_key(const char *name) {
    return digest_bytes(0, name, strlen(name));
}

bool instance_start(Instance *instance, const ConfigSection *model, const char *prefix, const char *name,
                    Error *error) {
    instance->section = *model;
    instance->section.name = instance->name;
    instance->section.entries = instance->entries;
    instance->change = NULL;
    for (size_t i = 0; i < model->entry_count; i++)
        instance->entries[i] = model->entries[i];
    return snprintf(instance->name, sizeof instance->name, "%s%s%s", prefix ? prefix : "", prefix ? "." : "", name) <=
               CONFIG_MAX_NAME ||
           fail_config(error, model, NULL, "makes a name of over %d bytes, `%s...`; use shorter names", CONFIG_MAX_NAME,
                       instance->name);
}

void instance_drop_key(Instance *instance, const char *key) {
    const ConfigEntry *entry = config_entry(&instance->section, key);
    if (!entry)
        return;
    const size_t index = (size_t)(entry - instance->entries);
    memmove(&instance->entries[index], entry + 1, (--instance->section.entry_count - index) * sizeof *entry);
}

bool changes_apply(Changes *changes, Instance *instance, Error *error) {
    const size_t number = key_table_find(&changes->names, instance_key(instance->name));
    const ConfigSection *change = number == KEY_ABSENT ? NULL : changes->sections[number];
    if (!change)
        return true;
    changes->sections[number] = NULL;
    instance->change = change;
    ConfigSection *section = &instance->section;
    for (size_t i = 0; i < change->entry_count; i++) {
        const ConfigEntry *entry = &change->entries[i];
        const ConfigEntry *old = config_entry(section, entry->key);
        if (!old && !*entry->value)
            return fail_config(error, change, entry->key, "has no `%s` to remove; give a value, or check the name",
                               entry->key);
        if (!old && section->entry_count == CONFIG_MAX_KEYS)
            return fail_config(error, change, entry->key, "has more than %d keys; remove some", CONFIG_MAX_KEYS);
        if (*entry->value)
            instance->entries[old ? (size_t)(old - instance->entries) : section->entry_count++] = *entry;
        else
            instance_drop_key(instance, entry->key);
    }
    return true;
}

bool changes_find(Changes *changes, const Config *written, const Blocks *blocks, Error *error) {
    changes->sections = (const ConfigSection **)calloc(written->section_count + 1, sizeof(ConfigSection *));
    if (!changes->sections)
        return fail_memory(error);
    for (size_t i = 0; i < written->section_count; i++) {
        const ConfigSection *section = &written->sections[i];
        if (!config_is_layer(section) || blocks->owners[i] || config_entry(section, "type"))
            continue;
        const size_t number = key_table_add(&changes->names, instance_key(section->name));
        if (number == KEY_ABSENT)
            return fail_memory(error);
        changes->sections[number] = section;
    }
    return true;
}

bool changes_check_applied(const Changes *changes, const Config *flat, Error *error) {
    for (size_t i = 0; i < changes->names.count; i++) {
        const ConfigSection *change = changes->sections[i];
        if (!change)
            continue;
        const char *close = config_close_section(flat, change->name);
        return fail_config(error, change, change->line || !change->entry_count ? NULL : change->entries->key,
                           "has no `type`, and names nothing that a block makes; %s%s%s",
                           close ? "did you mean [" : "`ctrain expand` shows the names", close ? close : "",
                           close ? "]?" : "");
    }
    return true;
}

void changes_free(Changes *changes) {
    key_table_free(&changes->names);
    free((void *)changes->sections);
}
