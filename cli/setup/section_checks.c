#include "cli/setup/section_checks.h"

#include "config/blocks.h"
#include "config/expansion.h"
#include "layers/registry.h"
#include "net/section.h"

#include <string.h>
#include <strings.h>

// A section without a `type` that a flag or an including file has added was probably meant to change another.
static bool fail_nothing_to_change(const Config *config, const ConfigSection *section, Error *error) {
    const char *close = close_name(section->name, (const char *const[]){"train"}, 1);
    close = close ? close : config_close_section(config, section->name);
    char hint[CONFIG_MAX_NAME + 32] = "check its name.";
    if (close)
        snprintf(hint, sizeof hint, "did you mean [%s]?", close);
    if (section->line)
        return fail_config(error, section, NULL, "changes no included section; %s To add a layer, give it a `type`",
                           hint);
    return fail_input(error, "--set: %s has no section [%s]; %s To add a layer, also set %s.type", config->file,
                      section->name, hint, section->name);
}

// Tells where the block is first used, and where the block around that use is, as ConfigSection.uses does.
static void describe_first_use(const Config *config, const Blocks *blocks, const BlockDefinition *block, char *text,
                               size_t size) {
    for (size_t depth = 0; block && depth < EXPANSION_MAX_DEPTH; depth++) {
        const ConfigSection *use = config->sections;
        const ConfigSection *end = use + config->section_count;
        while (use < end &&
               !(config_entry(use, "type") && strcasecmp(config_value(use, "type"), block->section->name) == 0))
            use++;
        if (use == end || !use->line)
            return;
        snprintf(text + strlen(text), size - strlen(text), "%sused at %s:%zu", depth ? ", " : "", config_file_of(use),
                 use->line);
        block = blocks->owners[use - config->sections];
    }
}

static bool check_layer_type(const Config *config, const Blocks *blocks, size_t index, Error *error) {
    ConfigSection section = config->sections[index];
    if (section_type(&layer_registry, &section, error))
        return true;
    char uses[1024] = "";
    describe_first_use(config, blocks, blocks->owners[index], uses, sizeof uses);
    section.uses = *uses ? uses : NULL;
    const char *type = config_value(&section, "type");
    for (size_t i = 0; type && i < blocks->count; i++)
        if (close_name(type, (const char *const[]){blocks->items[i].section->name}, 1))
            return fail_config(error, &section, "type", "unknown type `%s`; did you mean the block `%s`?", type,
                               blocks->items[i].section->name);
    return section_type(&layer_registry, &section, error) != NULL;
}

static bool is_computed(const char *type) {
    return strpbrk(type, "$(") != NULL;
}

static bool check_section(const Config *config, const Blocks *blocks, size_t index, Error *error) {
    const ConfigSection *section = &config->sections[index];
    const BlockDefinition *owner = blocks->owners[index];
    const char *type = config_value(section, "type");
    if (config_entry(section, "include") && (!config_is_layer(section) || !type))
        return fail_config(error, section, "include", "cannot hold `include`; move that line above the first section");
    if (!config_is_layer(section) || block_is_defined_by(section))
        return true;
    if (!type && !owner && expansion_may_make(config, section->name))
        return true;
    if (!type)
        return section->line == 0 || (config->included_count && !section->included)
                   ? fail_nothing_to_change(config, section, error)
                   : check_layer_type(config, blocks, index, error);
    // A use makes no layer of its own name, but `target = label` would mean its output.
    if (!owner && !section_check_name(section, error))
        return false;
    if (owner && section < owner->section)
        return fail_config(error, owner->section, NULL,
                           "would take the earlier [%s] for one of its layers; rename the block, or define it first",
                           section->name);
    if (owner && blocks_named(blocks, type) == owner)
        return fail_config(error, section, "type",
                           "is by its name a layer of the block [%s], which cannot use itself; rename the block",
                           owner->section->name);
    return (is_computed(type) && (owner || config_entry(section, "repeat"))) || blocks_named(blocks, type) ||
           check_layer_type(config, blocks, index, error);
}

static bool may_be_used(const Config *config, const char *block) {
    for (size_t i = 0; i < config->section_count; i++) {
        const char *type = config_value(&config->sections[i], "type");
        if (type && (is_computed(type) || strcasecmp(type, block) == 0))
            return true;
    }
    return false;
}

static bool check_block(const Config *config, const Blocks *blocks, const BlockDefinition *block, Error *error) {
    const ConfigSection *section = block->section;
    size_t sections = 0;
    for (size_t i = 0; i < config->section_count; i++)
        sections += blocks->owners[i] == block;
    if (sections == 1)
        return fail_config(error, section, NULL, "is a block without layers; add sections such as [%s.conv]",
                           section->name);
    if (!section->included && !may_be_used(config, section->name))
        config_warning(section, NULL, "defines a block that nothing uses; a section with `type = %s` would",
                       section->name);
    return true;
}

bool sections_check(const Config *config, Error *error) {
    Blocks blocks;
    if (!blocks_find(&blocks, config, error))
        return false;
    bool ok = true;
    for (size_t i = 0; ok && i < config->section_count; i++)
        ok = check_section(config, &blocks, i, error);
    for (size_t i = 0; ok && i < blocks.count; i++)
        ok = check_block(config, &blocks, &blocks.items[i], error);
    blocks_free(&blocks);
    return ok;
}
