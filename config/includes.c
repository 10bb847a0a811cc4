// Files are merged into one config, each after those that it includes, and each only once.
#include "config/includes.h"

#include "base/file.h"
#include "config/blocks.h"
#include "config/expansion.h"
#include "config/shipped.h"
#include "config/value_list.h"

#include <stdlib.h>
#include <string.h>
#include <strings.h>

static const char *const preamble_keys[] = {"include", "remove", "remove_from", NULL};

// A file that is being merged.
typedef struct Part {
    const struct Part *includer;
    Config config;
    const char *included; // its name in the merged config, or NULL for the first file
    PathText folder;      // where its paths start, seen from the first file's folder; empty if they are the same
} Part;

typedef struct {
    Config *merged;
    const KeyRules *rules;
    bool reads_files;
    PathText folder; // of the first file; empty for the working folder
    size_t changes;  // sections and removals so far
    Error *error;
} Merger;

static bool merge_part(Merger *merger, const Part *part);

static bool count_change(Merger *merger) {
    return ++merger->changes <= CONFIG_MAX_SECTIONS ||
           fail_input(merger->error, "the files together have more than %d sections and removals; use fewer",
                      CONFIG_MAX_SECTIONS);
}

static PathText path_from(const PathText *folder, const char *path) {
    if (folder->text[0] && strncmp(path, "~/", 2) != 0)
        return path_below(folder->text, path);
    PathText same;
    snprintf(same.text, sizeof same.text, "%s", path);
    return same;
}

static PathText folder_of(const char *path) {
    return strchr(path, '/') ? path_above(path) : (PathText){""};
}

static bool fail_absent(const Merger *merger, const char *name) {
    if (expansion_may_make(merger->merged, name))
        return fail_input(merger->error,
                          "`%s` would only be made by a block or `repeat`; name a section as its file has it", name);
    const char *close = config_close_section(merger->merged, name);
    if (close)
        return fail_input(merger->error, "nothing included is named `%s`; did you mean `%s`?", name, close);
    return fail_input(merger->error, "nothing included is named `%s`; name a section of an included file", name);
}

// A section without a `type`, whose use or repetition is gone.
static bool changes_nothing(const Config *config, const ConfigSection *section) {
    return config_is_layer(section) && !config_entry(section, "type") && !expansion_may_make(config, section->name);
}

// A block takes its layers with it, and a use the changes to what it makes.
static void remove_section(Config *config, const char *name) {
    const bool is_block = block_is_defined_by(config_section(config, name));
    for (size_t i = config->section_count; is_block && i-- > 0;)
        if (name_is_below(config->sections[i].name, name) &&
            block_around(config, &config->sections[i]) == config_section(config, name))
            config_remove_section(config, &config->sections[i]);
    config_remove_section(config, config_section(config, name));
    for (size_t i = config->section_count; i-- > 0;)
        if (name_is_below(config->sections[i].name, name) && changes_nothing(config, &config->sections[i]))
            config_remove_section(config, &config->sections[i]);
}

// A section, or else SECTION.KEY.
static bool remove_name(Merger *merger, char *name) {
    const ConfigSection *section = config_section(merger->merged, name);
    if (section) {
        remove_section(merger->merged, name);
        return true;
    }
    char *dot = strrchr(name, '.');
    if (dot) {
        *dot = '\0';
        section = config_section(merger->merged, name);
        *dot = '.';
    }
    if (!section)
        return fail_absent(merger, name);
    if (!config_entry(section, dot + 1) && expansion_may_make(merger->merged, name))
        return fail_input(merger->error,
                          "the included [%s] has no key `%s`; to leave out a part of what it makes, write [%s] with "
                          "`when = false`",
                          section->name, dot + 1, name);
    if (!config_entry(section, dot + 1))
        return fail_input(merger->error, "the included [%s] has no key `%s`; check the name", section->name, dot + 1);
    config_remove(merger->merged, section->name, dot + 1);
    return true;
}

static bool remove_names(Merger *merger, const char *list) {
    bool ok = true;
    while (ok && list) {
        char *name = allocated_or_fail(value_list_next(&list, false), merger->error);
        ok = name && (!*name || (count_change(merger) && remove_name(merger, name)));
        free(name);
    }
    return ok;
}

static bool is_typed_layer(const ConfigSection *section) {
    return config_is_layer(section) && config_entry(section, "type");
}

// Whether it stands in the order of the layers of a block, or with NULL of the net.
static bool is_layer_of(const Config *config, const ConfigSection *section, const ConfigSection *block) {
    return is_typed_layer(section) && block_around(config, section) == block;
}

// Settings, blocks, and changes to what earlier layers make stay.
static bool remove_from(Merger *merger, const char *name) {
    Config *merged = merger->merged;
    const ConfigSection *first = config_section(merged, name);
    if (!first)
        return fail_absent(merger, name);
    if (!is_layer_of(merged, first, NULL))
        return fail_input(merger->error, "[%s] is no layer of the net; name one, or use `remove`", name);
    Blocks blocks;
    if (!blocks_find(&blocks, merged, merger->error))
        return false;
    const size_t start = (size_t)(first - merged->sections);
    for (size_t i = merged->section_count; i-- > start;)
        if (is_typed_layer(&merged->sections[i]) && !blocks.owners[i])
            config_remove_section(merged, &merged->sections[i]);
    blocks_free(&blocks);
    for (size_t i = merged->section_count; i-- > start;)
        if (changes_nothing(merged, &merged->sections[i]))
            config_remove_section(merged, &merged->sections[i]);
    return true;
}

static bool fail_not_shipped(const char *name, Error *error) {
    char list[1024] = "";
    for (const ShippedConfig *shipped = shipped_configs; shipped->name; shipped++)
        snprintf(list + strlen(list), sizeof list - strlen(list), "%s%s", *list ? ", " : "", shipped->name);
    return fail_input(error, "ctrain ships no `%s`; name a file with its ending, such as base.ini, or one of %s", name,
                      list);
}

static const ShippedConfig *find_shipped(const char *name, size_t length) {
    for (const ShippedConfig *shipped = shipped_configs; shipped->name; shipped++)
        if (strlen(shipped->name) == length && strncasecmp(shipped->name, name, length) == 0)
            return shipped;
    return NULL;
}

static bool read_file(const Merger *merger, Config *config, const char *path) {
    if (!merger->reads_files)
        return fail_input(merger->error, "%s: only a file can include another file", path);
    const char *name = path_name(path);
    const ShippedConfig *namesake = find_shipped(name, strcspn(name, "."));
    if (namesake && !path_exists(path))
        return fail_input(merger->error,
                          "%s: there is no such file; for the one that ctrain ships, write `include = %s`", path,
                          namesake->name);
    return config_read_with_preamble(config, path, preamble_keys, merger->error);
}

static bool is_same_file(const char *one, const char *other) {
    return strcmp(one, other) == 0 || path_is_same(one, other);
}

// Sets the part's folder, and gives the name by which it is opened and shown.
static PathText locate(const Merger *merger, Part *part, const char *written, const ShippedConfig *shipped) {
    PathText name;
    if (shipped) {
        part->folder = part->includer->folder;
        snprintf(name.text, sizeof name.text, "ctrain's %s.ini", shipped->name);
        return name;
    }
    const char *home = getenv("HOME");
    name = home && strncmp(written, "~/", 2) == 0 ? path_below(home, written + 2)
                                                  : path_from(&part->includer->folder, written);
    part->folder = folder_of(name.text);
    return path_from(&merger->folder, name.text);
}

// Leaves `part->included` NULL if the file has been merged before.
static bool open_part(Merger *merger, Part *part, const char *written) {
    Config *merged = merger->merged;
    const bool is_file = strpbrk(written, "./") != NULL;
    const ShippedConfig *shipped = is_file ? NULL : find_shipped(written, strlen(written));
    if (!shipped && strchr(written, ',') && !path_exists(locate(merger, part, written, NULL).text))
        return fail_input(merger->error, "`include` takes one file; give each a line of its own");
    if (!is_file && !shipped)
        return fail_not_shipped(written, merger->error);
    const PathText name = locate(merger, part, written, shipped);
    for (const Part *open = part->includer; open; open = open->includer)
        if (is_same_file(open->config.file, name.text))
            return fail_input(merger->error, "%s is included in a circle; remove one `include`", name.text);
    for (size_t i = 0; i < merged->included_count; i++)
        if (is_same_file(merged->included[i], name.text))
            return true;
    if (merged->included_count == INCLUDES_MAX_FILES)
        return fail_input(merger->error, "more than %d files are included; merge some", INCLUDES_MAX_FILES);
    if (shipped ? !config_parse_with_preamble(&part->config, shipped->text, strlen(shipped->text), name.text,
                                              preamble_keys, merger->error)
                : !read_file(merger, &part->config, name.text))
        return false;
    char *copy = allocated_or_fail(strdup(name.text), merger->error);
    if (copy)
        part->included = merged->included[merged->included_count++] = copy;
    return copy != NULL;
}

static bool apply_preamble_line(Merger *merger, const Part *includer, const ConfigEntry *entry) {
    Part part = {.includer = includer};
    bool ok = strcmp(entry->key, "include") == 0  ? open_part(merger, &part, entry->value)
              : strcmp(entry->key, "remove") == 0 ? remove_names(merger, entry->value)
                                                  : remove_from(merger, entry->value);
    if (!ok)
        error_prefix(merger->error, "%s:%zu", includer->config.file, entry->line);
    ok = ok && (!part.included || merge_part(merger, &part));
    config_free(&part.config);
    return ok;
}

static bool merge_entry(const Merger *merger, const Part *part, const ConfigSection *from, ConfigSection *to,
                        ConfigEntry entry) {
    const char *rival = merger->rules->rival(from->name, entry.key);
    if (rival && !config_entry(from, rival))
        config_remove(merger->merged, to->name, rival);
    PathText path;
    if (*entry.value && merger->rules->is_path(from->name, entry.key)) {
        path = path_from(&part->folder, entry.value);
        entry.value = path.text;
    }
    entry.included = part->included;
    return config_put(to, &entry, merger->error);
}

static bool move_before(const Merger *merger, ConfigSection *section, const char *name) {
    const ConfigSection *found = config_section(merger->merged, name);
    if (!found)
        return fail_absent(merger, name);
    const ConfigSection *block = block_around(merger->merged, section);
    if (found == section || !is_layer_of(merger->merged, found, block))
        return fail_input(merger->error,
                          "[%s] is no other layer of %s%s; name one. A section NAME joins a block as [BLOCK.NAME]",
                          name, block ? "the block " : "the net", block ? block->name : "");
    const ConfigSection moved = *section;
    ConfigSection *next = section + (found - section);
    for (; section > next; section--)
        section[0] = section[-1];
    for (; section + 1 < next; section++)
        section[0] = section[1];
    *section = moved;
    return true;
}

static bool merge_section(Merger *merger, const Part *part, const ConfigSection *from) {
    Config *merged = merger->merged;
    const ConfigSection *found = config_section(merged, from->name);
    const ConfigSection model = {.name = from->name, .line = from->line, .included = part->included};
    ConfigSection *to =
        found ? &merged->sections[found - merged->sections] : config_add_section(merged, &model, merger->error);
    const ConfigEntry *before = config_entry(from, "before");
    bool ok = to && count_change(merger);
    for (const ConfigEntry *entry = from->entries; ok && entry < from->entries + from->entry_count; entry++)
        ok = entry == before || merge_entry(merger, part, from, to, *entry);
    if (!ok)
        return fail_within(merger->error, "%s:%zu", from->file, from->line);
    return !before || move_before(merger, to, before->value) ||
           fail_within(merger->error, "%s:%zu", from->file, before->line);
}

static bool merge_part(Merger *merger, const Part *part) {
    const Config *config = &part->config;
    for (size_t i = 0; i < config->preamble.entry_count; i++)
        if (!apply_preamble_line(merger, part, &config->preamble.entries[i]))
            return false;
    for (size_t i = 0; i < config->section_count; i++)
        if (!merge_section(merger, part, &config->sections[i]))
            return false;
    return true;
}

static bool resolve(Config *config, const KeyRules *rules, bool reads_files, Error *error) {
    if (!config->preamble.entry_count)
        return true;
    Part first = {.config = *config};
    *config =
        (Config){.file = strdup(first.config.file), .included = (char **)calloc(INCLUDES_MAX_FILES, sizeof(char *))};
    Merger merger = {.merged = config, .rules = rules, .reads_files = reads_files, .error = error};
    if (!config_is_piped(&first.config))
        merger.folder = folder_of(first.config.file);
    const bool ok = ((config->file && config->included) || fail_memory(error)) && merge_part(&merger, &first);
    config_free(&first.config);
    if (!ok)
        config_free(config);
    return ok;
}

bool includes_read(Config *config, const char *path, const KeyRules *rules, Error *error) {
    return config_read_with_preamble(config, path, preamble_keys, error) && resolve(config, rules, true, error);
}

bool includes_parse(Config *config, const char *text, size_t length, const char *name, const KeyRules *rules,
                    Error *error) {
    return config_parse_with_preamble(config, text, length, name, preamble_keys, error) &&
           resolve(config, rules, false, error);
}
