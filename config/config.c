#include "config/config.h"

#include "base/log.h"
#include "config/close_name.h"

#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <strings.h>

static bool is_settings_name(const char *name) {
    return strcasecmp(name, "train") == 0 || strcasecmp(name, "data") == 0;
}

static ConfigSection *find_section(const Config *config, const char *name) {
    int (*const compare)(const char *, const char *) = is_settings_name(name) ? strcasecmp : strcmp;
    for (size_t i = 0; i < config->section_count; i++)
        if (compare(config->sections[i].name, name) == 0)
            return &config->sections[i];
    return NULL;
}

static ConfigEntry *find_entry(const ConfigSection *section, const char *key) {
    for (size_t i = 0; section && i < section->entry_count; i++)
        if (strcasecmp(section->entries[i].key, key) == 0)
            return &section->entries[i];
    return NULL;
}

const ConfigSection *config_section(const Config *config, const char *name) {
    return find_section(config, name);
}

const ConfigEntry *config_entry(const ConfigSection *section, const char *key) {
    return find_entry(section, key);
}

bool config_is_layer(const ConfigSection *section) {
    return !is_settings_name(section->name);
}

const char *config_value(const ConfigSection *section, const char *key) {
    const ConfigEntry *entry = find_entry(section, key);
    return entry ? entry->value : NULL;
}

const char *config_close_section(const Config *config, const char *name) {
    const char *close = NULL;
    for (size_t i = 0; i < config->section_count; i++) {
        const char *other = config->sections[i].name;
        if (strcmp(other, name) != 0)
            close = close_name(name, (const char *const[]){close ? close : other, other}, 2);
    }
    return close;
}

bool config_chooses(const Config *config, const char *section, const char *key, const char *choice) {
    const char *value = config_value(config_section(config, section), key);
    return value && strcasecmp(value, choice) == 0;
}

static bool check_value(const char *key, const char *value, Error *error) {
    if (strlen(value) > CONFIG_MAX_VALUE)
        return fail_input(error, "the value of %s is over %d bytes long; shorten it", key, CONFIG_MAX_VALUE);
    if (strpbrk(value, "\r\n"))
        return fail_input(error, "the value of %s holds a line break; keep it on one line", key);
    return true;
}

static bool reserve_sections(Config *config, size_t capacity, Error *error) {
    ConfigSection *sections = reallocarray(config->sections, capacity, sizeof *sections);
    if (!sections)
        return fail_memory(error);
    config->sections = sections;
    config->section_capacity = capacity;
    return true;
}

ConfigSection *config_add_section(Config *config, const ConfigSection *model, Error *error) {
    if (config->section_count == CONFIG_MAX_SECTIONS) {
        error_set(error, STATUS_INPUT, "more than %d sections; use a smaller net", CONFIG_MAX_SECTIONS);
        return NULL;
    }
    if (config->section_count == config->section_capacity &&
        !reserve_sections(config, 2 * config->section_count + 8, error))
        return NULL;
    const char *name = !is_settings_name(model->name)    ? model->name
                       : strcasecmp(model->name, "data") ? "train"
                                                         : "data";
    const ConfigSection section = {.name = strdup(name),
                                   .file = config->file,
                                   .line = model->line,
                                   .included = model->included,
                                   .uses = model->uses ? strdup(model->uses) : NULL};
    if (!section.name || (model->uses && !section.uses)) {
        config_free_section(&section);
        return allocated_or_fail(NULL, error);
    }
    config->sections[config->section_count] = section;
    return &config->sections[config->section_count++];
}

static void free_entry(const ConfigEntry *entry) {
    free(entry->key);
    free(entry->value);
}

void config_free_section(const ConfigSection *section) {
    for (size_t i = 0; i < section->entry_count; i++)
        free_entry(&section->entries[i]);
    free(section->entries);
    free(section->name);
    free(section->uses);
}

// Appends if `entry` is NULL.
static bool put_entry(ConfigSection *section, ConfigEntry *entry, const ConfigEntry *model, Error *error) {
    if (!check_value(model->key, model->value, error))
        return false;
    if (!entry && section->entry_count == CONFIG_MAX_KEYS)
        return fail_input(error, "[%s] has more than %d keys; remove some", section->name, CONFIG_MAX_KEYS);
    if (!entry) {
        ConfigEntry *entries = reallocarray(section->entries, section->entry_count + 1, sizeof *entries);
        if (!entries)
            return fail_memory(error);
        section->entries = entries;
    }
    const ConfigEntry fresh = {strdup(model->key), strdup(model->value), model->line, model->included};
    if (!fresh.key || !fresh.value) {
        free_entry(&fresh);
        return fail_memory(error);
    }
    if (entry)
        free_entry(entry);
    else
        entry = &section->entries[section->entry_count++];
    *entry = fresh;
    return true;
}

bool config_put(ConfigSection *section, const ConfigEntry *model, Error *error) {
    return put_entry(section, find_entry(section, model->key), model, error);
}

bool config_append(ConfigSection *section, const ConfigEntry *model, Error *error) {
    return put_entry(section, NULL, model, error);
}

void config_remove(Config *config, const char *section, const char *key) {
    ConfigSection *found = find_section(config, section);
    ConfigEntry *entry = find_entry(found, key);
    if (!entry)
        return;
    free_entry(entry);
    found->entry_count--;
    memmove(entry, entry + 1, (found->entry_count - (size_t)(entry - found->entries)) * sizeof *entry);
}

void config_remove_section(Config *config, const ConfigSection *section) {
    const size_t index = (size_t)(section - config->sections);
    config_free_section(section);
    config->section_count--;
    memmove(&config->sections[index], section + 1, (config->section_count - index) * sizeof *section);
}

bool config_split(Config *config, Config *layers, Error *error) {
    *layers = (Config){0};
    if (!reserve_sections(config, CONFIG_MAX_SECTIONS, error) ||
        !reserve_sections(layers, config->section_count + 1, error))
        return false;
    const size_t count = config->section_count;
    config->section_count = 0;
    for (size_t i = 0; i < count; i++) {
        Config *owner = config_is_layer(&config->sections[i]) ? layers : config;
        owner->sections[owner->section_count++] = config->sections[i];
    }
    return true;
}

void config_free(Config *config) {
    for (size_t i = 0; i < config->section_count; i++)
        config_free_section(&config->sections[i]);
    config_free_section(&config->preamble);
    for (size_t i = 0; i < config->included_count; i++)
        free(config->included[i]);
    free((void *)config->included);
    free(config->sections);
    free(config->file);
    *config = (Config){0};
}

bool config_is_piped(const Config *config) {
    return strcmp(config->file, "/dev/stdin") == 0 || strncmp(config->file, "/dev/fd/", strlen("/dev/fd/")) == 0 ||
           strncmp(config->file, "/proc/self/fd/", strlen("/proc/self/fd/")) == 0;
}

void config_error(Error *error, const ConfigSection *section, const char *key, const char *format, ...) {
    char cause[sizeof error->message];
    va_list arguments;
    va_start(arguments, format);
    vsnprintf(cause, sizeof cause, format, arguments);
    va_end(arguments);
    if (!section) {
        error_set(error, STATUS_INPUT, "%s", cause);
        return;
    }
    error_set(error, STATUS_INPUT, "[%s] %s", section->name, cause);
    const ConfigEntry *entry = key ? find_entry(section, key) : NULL;
    const size_t line = entry ? entry->line : section->line;
    const char *included = entry ? entry->included : section->included;
    if (line && section->uses)
        error_prefix(error, "%s:%zu (%s)", included ? included : section->file, line, section->uses);
    else if (line)
        error_prefix(error, "%s:%zu", included ? included : section->file, line);
    else if (entry)
        error_prefix(error, "%s.%s, set by a flag", section->name, entry->key);
    else if (section->file)
        error_prefix(error, "%s", section->file);
}

void config_warning(const ConfigSection *section, const char *key, const char *format, ...) {
    if (section && section->silent)
        return;
    Error warning;
    char cause[sizeof warning.message];
    va_list arguments;
    va_start(arguments, format);
    vsnprintf(cause, sizeof cause, format, arguments);
    va_end(arguments);
    config_error(&warning, section, key, "%s", cause);
    log_warning("%s", warning.message);
}
