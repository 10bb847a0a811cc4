// An INI file in memory: sections in order, each with its entries and their lines. options.h gives them meaning.
#pragma once

#include "base/error.h"

#include <stdio.h>

enum {
    CONFIG_MAX_BYTES = 16 << 20, // of a file
    CONFIG_MAX_SECTIONS = 8192,
    CONFIG_MAX_KEYS = 128,    // in one section
    CONFIG_MAX_NAME = 160,    // bytes in a key or a section's name
    CONFIG_MAX_VALUE = 65536, // bytes; comments have no limit of their own
};

typedef struct {
    char *key;            // lower case
    char *value;          // trimmed, without its comment or enclosing quotes
    size_t line;          // 0 if a flag set it
    const char *included; // the file that has the line, or NULL for the config's own
} ConfigEntry;

typedef struct {
    char *name;           // as written, but `train` and `data` are always lower case
    const char *file;     // for messages; the Config owns it
    size_t line;          // 0 if a flag made it
    const char *included; // as in ConfigEntry
    char *uses;           // of a layer from a block: "used at net.ini:40"; or NULL
    bool silent;          // it gets no warnings
    ConfigEntry *entries;
    size_t entry_count;
} ConfigSection;

typedef struct {
    char *file;
    ConfigSection *sections;
    size_t section_count, section_capacity;
    ConfigSection preamble; // the lines before the first section, in which a key may come several times
    char **included;        // the names of the files that were merged into it
    size_t included_count;
} Config;

// Comments start with ; or # at the start of a line or after white space. Quotes keep such marks and outer spaces in
// a value, and inside them a doubled quote stands for one.
// A zeroed Config is empty and valid. After a failure there is nothing to free.
bool config_read(Config *config, const char *path, Error *error);
// `name` stands for the file in messages.
bool config_parse(Config *config, const char *text, size_t length, const char *name, Error *error);
// The same two, where the keys of `preamble_keys`, which ends with NULL, may stand before the first section.
bool config_read_with_preamble(Config *config, const char *path, const char *const *preamble_keys, Error *error);
bool config_parse_with_preamble(Config *config, const char *text, size_t length, const char *name,
                                const char *const *preamble_keys, Error *error);
void config_free(Config *config);
// For a section that is in no config.
void config_free_section(const ConfigSection *section);
// Whether the config came from a pipe, as in -c <(sed ...), and so lies in no folder.
bool config_is_piped(const Config *config);

// NULL if absent. config_entry and config_value accept a NULL section.
const ConfigSection *config_section(const Config *config, const char *name);
const ConfigEntry *config_entry(const ConfigSection *section, const char *key);
const char *config_value(const ConfigSection *section, const char *key);
// For "did you mean": the name of another section that is close to this one, or NULL.
const char *config_close_section(const Config *config, const char *name);
// Whether the key is there and names that choice, in either letter case.
bool config_chooses(const Config *config, const char *section, const char *key, const char *choice);

// The file that has the section's header.
static inline const char *config_file_of(const ConfigSection *section) {
    return section->included ? section->included : section->file;
}

// Every section but [train] and [data] is one.
bool config_is_layer(const ConfigSection *section);

// Replaces or adds a key, and its section if need be. Earlier pointers into the config become stale.
bool config_set(Config *config, const char *section, const char *key, const char *value, Error *error);
void config_remove(Config *config, const char *section, const char *key);

// These take names that are known to be valid, and keep the place that the model has.
// Appends a section without keys. NULL on failure.
ConfigSection *config_add_section(Config *config, const ConfigSection *model, Error *error);
// Replaces or adds a key.
bool config_put(ConfigSection *section, const ConfigEntry *model, Error *error);
// Adds a key, even if the section has it.
bool config_append(ConfigSection *section, const ConfigEntry *model, Error *error);
void config_remove_section(Config *config, const ConfigSection *section);
// Moves every section but [train] and [data] into a new config. They still borrow the names of `config`'s files.
// Adding sections to `config` no longer moves those that it has.
bool config_split(Config *config, Config *layers, Error *error);

// INI text that parses back to the same config, less any section without keys. The caller frees it.
// NULL if memory ran out.
char *config_text(const Config *config);
// One value, in quotes if it needs them.
void config_print_value(FILE *out, const char *value);

// Fills in STATUS_INPUT and "FILE:LINE: [section] message", with the line of `key`, or of the section if `key` is NULL
// or absent. A key that a flag set is named as such, and a layer from a block also tells where that is used.
void config_error(Error *error, const ConfigSection *section, const char *key, const char *format, ...) PRINTF_LIKE(4);
#define fail_config(...) (config_error(__VA_ARGS__), false)
// The same message as a warning.
void config_warning(const ConfigSection *section, const char *key, const char *format, ...) PRINTF_LIKE(3);
