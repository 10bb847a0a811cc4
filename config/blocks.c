#include "config/blocks.h"

#include "base/text.h"
#include "config/close_name.h"
#include "config/expression.h"
#include "config/value_list.h"

#include <ctype.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <strings.h>

static const char *const reserved_keys[] = {"type", "parameters", "input", "repeat", "when", "before", NULL};

bool block_is_defined_by(const ConfigSection *section) {
    const char *type = config_value(section, "type");
    return type && strcasecmp(type, "block") == 0 && config_is_layer(section);
}

bool name_is_below(const char *name, const char *outer) {
    const size_t length = strlen(outer);
    return strncmp(name, outer, length) == 0 && name[length] == '.' && name[length + 1];
}

// Whether a block claims the section more closely than `best`, which may be NULL. The longest name wins.
static bool claims(const ConfigSection *block, const ConfigSection *section, const ConfigSection *best) {
    return (block == section || name_is_below(section->name, block->name)) &&
           (!best || strlen(block->name) > strlen(best->name));
}

const ConfigSection *block_around(const Config *config, const ConfigSection *section) {
    const ConfigSection *best = NULL;
    for (const ConfigSection *other = config->sections; other < config->sections + config->section_count; other++)
        if (claims(other, section, best) && block_is_defined_by(other))
            best = other;
    return best;
}

const BlockDefinition *blocks_named(const Blocks *blocks, const char *type) {
    for (size_t i = 0; i < blocks->count; i++)
        if (strcasecmp(blocks->items[i].section->name, type) == 0)
            return &blocks->items[i];
    return NULL;
}

bool block_check_keys(const BlockDefinition *block, const ConfigSection *section, const char *const *others,
                      Error *error) {
    const ConfigSection *parameters = &block->parameters;
    for (const ConfigEntry *entry = section->entries; entry < section->entries + section->entry_count; entry++) {
        if (config_entry(parameters, entry->key) || name_is_among(entry->key, others))
            continue;
        const char *names[CONFIG_MAX_KEYS + LENGTH(reserved_keys)];
        size_t count = 0;
        char list[1024] = "";
        for (; count < parameters->entry_count; count++) {
            names[count] = parameters->entries[count].key;
            snprintf(list + strlen(list), sizeof list - strlen(list), "%s%s", count ? ", " : "", names[count]);
        }
        for (const char *const *other = others; *other; other++)
            names[count++] = *other;
        const char *close = close_name(entry->key, names, count);
        const ConfigSection *defined = block->section;
        return fail_config(error, section, entry->key, "`%s` is no parameter of [%s] at %s:%zu, which has %s; %s%s%s",
                           entry->key, defined->name, config_file_of(defined), defined->line, *list ? list : "none",
                           close ? "did you mean `" : "remove it, or add it to `parameters`", close ? close : "",
                           close ? "`?" : "");
    }
    return true;
}

// `item` is "NAME" or "NAME = DEFAULT".
static bool add_parameter(BlockDefinition *block, const ConfigEntry *list, char *item, Error *error) {
    const ConfigSection *section = block->section;
    const size_t length = expression_name_length(item);
    char *rest = item + length + value_blank_length(item + length);
    char *preset = *rest == '=' ? rest + 1 + value_blank_length(rest + 1) : rest;
    if (length == 0 || length > CONFIG_MAX_NAME || (*rest && (*rest != '=' || !*preset)))
        return fail_config(error, section, list->key,
                           "\"%.60s\" is no parameter; write names with commas, each with a default if it has one, as "
                           "in `parameters = filters, stride = 1`",
                           item);
    item[length] = '\0';
    for (char *letter = item; *letter; letter++)
        *letter = (char)tolower((unsigned char)*letter);
    if (name_is_among(item, reserved_keys))
        return fail_config(error, section, list->key, "`%s` is a key of its own; rename the parameter", item);
    if (config_entry(&block->parameters, item))
        return fail_config(error, section, list->key, "has the parameter `%s` twice; keep one", item);
    if (block->parameters.entry_count == CONFIG_MAX_KEYS)
        return fail_config(error, section, list->key, "has more than %d parameters; use fewer", CONFIG_MAX_KEYS);
    const ConfigEntry *own_line = config_entry(section, item);
    return config_put(&block->parameters,
                      own_line ? own_line : &(ConfigEntry){item, preset, list->line, list->included}, error);
}

static bool read_parameters(BlockDefinition *block, Error *error) {
    const ConfigEntry *list = config_entry(block->section, "parameters");
    bool ok = true;
    for (const char *rest = list ? list->value : NULL; ok && rest;) {
        char *item = allocated_or_fail(value_list_next(&rest, true), error);
        ok = item && (!*item || add_parameter(block, list, item, error));
        free(item);
    }
    return ok && block_check_keys(block, block->section, (const char *const[]){"type", "parameters", NULL}, error);
}

static bool add_block(Blocks *blocks, const ConfigSection *section, Error *error) {
    if (blocks->count == BLOCKS_MAX)
        return fail_config(error, section, NULL, "takes the config past %d blocks; use fewer", BLOCKS_MAX);
    if (strcasecmp(section->name, "block") == 0)
        return fail_config(error, section, NULL, "cannot name a block, as `type = block` defines one; rename it");
    const BlockDefinition *namesake = blocks_named(blocks, section->name);
    if (namesake)
        return fail_config(error, section, NULL, "and the block [%s] differ only in letter case; rename one",
                           namesake->section->name);
    BlockDefinition *block = &blocks->items[blocks->count++];
    *block = (BlockDefinition){.section = section};
    return read_parameters(block, error);
}

static const BlockDefinition *find_owner(const Blocks *blocks, const ConfigSection *section) {
    const BlockDefinition *owner = NULL;
    for (const BlockDefinition *block = blocks->items; block < blocks->items + blocks->count; block++)
        if (claims(block->section, section, owner ? owner->section : NULL))
            owner = block;
    return owner;
}

bool blocks_find(Blocks *blocks, const Config *config, Error *error) {
    *blocks =
        (Blocks){.items = calloc(BLOCKS_MAX, sizeof(BlockDefinition)),
                 .owners = (const BlockDefinition **)calloc(config->section_count + 1, sizeof(BlockDefinition *))};
    bool ok = (blocks->items && blocks->owners) || fail_memory(error);
    for (size_t i = 0; ok && i < config->section_count; i++)
        ok = !block_is_defined_by(&config->sections[i]) || add_block(blocks, &config->sections[i], error);
    for (size_t i = 0; ok && i < config->section_count; i++)
        blocks->owners[i] = find_owner(blocks, &config->sections[i]);
    if (!ok)
        blocks_free(blocks);
    return ok;
}

void blocks_free(Blocks *blocks) {
    for (size_t i = 0; i < blocks->count; i++)
        config_free_section(&blocks->items[i].parameters);
    free(blocks->items);
    free((void *)blocks->owners);
    *blocks = (Blocks){0};
}
