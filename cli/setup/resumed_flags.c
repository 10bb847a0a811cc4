#include "cli/setup/resumed_flags.h"

#include "cli/setup/inheritance.h"
#include "cli/setup/overrides.h"
#include "config/expansion.h"
#include "trainer/config_changes.h"

#include <stdlib.h>
#include <string.h>

#define WAS "was "
#define IS "is "
#define NOW "now "
#define ABSENT "absent"
#define RULE_KEY "lr_scaling" // in [train], if the rate is derived

// {section, key, key} that set one thing together, so that an edit of either cancels the flag.
static const char *const pairs[][3] = {{"train", "steps", "epochs"},
                                       {"data", "mean", "mean_file"},
                                       {"data", "train", "train_labels"},
                                       {"data", "test", "test_labels"}};

static const char *former_value(const ConfigEntry *entry) {
    return strncmp(entry->value, WAS, strlen(WAS)) == 0 ? entry->value + strlen(WAS) : NULL;
}

static bool is_flag_value(const char *key) {
    return strncmp(key, NOW, strlen(NOW)) == 0;
}

typedef struct {
    char text[sizeof NOW + CONFIG_MAX_NAME];
} FlagValueKey;

static FlagValueKey flag_value_key(const char *key) {
    FlagValueKey result;
    snprintf(result.text, sizeof result.text, NOW "%s", key);
    return result;
}

// Whether the entry is about a key that the checkpoint's config may lack.
static bool is_of_blocks(const ConfigSection *replaced, const char *key) {
    return is_flag_value(key) || config_entry(replaced, flag_value_key(key).text);
}

// What the flag made of the key; NULL if it removed it.
static const char *flag_value(const ConfigSection *stored, const ConfigSection *replaced, const char *key) {
    const char *value = config_value(replaced, flag_value_key(key).text);
    if (!value)
        return config_value(stored, key);
    return strncmp(value, IS, strlen(IS)) == 0 ? value + strlen(IS) : NULL;
}

static bool is_edited(const Config *file, const ConfigSection *replaced, const char *key) {
    const ConfigEntry *entry = config_entry(replaced, key);
    return entry &&
           !config_same_text(key, config_value(config_section(file, replaced->name), key), former_value(entry));
}

static bool flag_still_applies(const Config *file, const ConfigSection *replaced, const char *key) {
    const ConfigSection *section = config_section(file, replaced->name);
    for (size_t i = 0; i < LENGTH(pairs); i++)
        for (size_t side = 1; side <= 2 && strcmp(replaced->name, pairs[i][0]) == 0; side++) {
            const char *other = pairs[i][3 - side];
            // Of the first two pairs a config may have only one key, so the other one's arrival is an edit too.
            const bool arrived =
                i < 2 && !config_entry(replaced, other) && config_entry(section, other) && !config_entry(section, key);
            if (strcmp(key, pairs[i][side]) == 0 && (arrived || is_edited(file, replaced, other)))
                return false;
        }
    return config_entry(replaced, key) && !is_edited(file, replaced, key);
}

static bool is_left_to_flags(const ConfigSection *replaced, const char *key, const Flags *flags) {
    return strcmp(replaced->name, "train") == 0 &&
           ((strcmp(key, "batch_size") == 0 && flags->batch_size) ||
            (strcmp(key, "learning_rate") == 0 && config_entry(replaced, RULE_KEY)));
}

static bool apply_section(Config *config, const ConfigSection *stored, const ConfigSection *replaced,
                          const Flags *flags, Error *error) {
    bool applies[CONFIG_MAX_KEYS]; // judged before the config changes
    for (size_t i = 0; i < replaced->entry_count; i++)
        applies[i] = !is_flag_value(replaced->entries[i].key) &&
                     flag_still_applies(config, replaced, replaced->entries[i].key) &&
                     !is_left_to_flags(replaced, replaced->entries[i].key, flags);
    for (size_t i = 0; i < replaced->entry_count; i++) {
        const char *key = replaced->entries[i].key;
        const char *value = flag_value(stored, replaced, key);
        if (applies[i] && !value)
            config_remove(config, replaced->name, key);
        else if (applies[i] && !config_set(config, replaced->name, key, value, error))
            return false;
    }
    return true;
}

bool resumed_flags_derive_rate(const Config *replaced, Flags *flags) {
    const ConfigSection *train = config_section(replaced, "train");
    const char *rule = config_value(train, RULE_KEY);
    for (RateScaling i = 0; rule && flags->lr_scaling == SCALING_SQRT && rate_scaling_names[i]; i++)
        if (strcmp(rule, rate_scaling_names[i]) == 0)
            flags->lr_scaling = i;
    if (flags->learning_rate >= 0 || overrides_set(flags, "train", "learning_rate"))
        return false;
    return rule || (flags->batch_size && !config_entry(train, "learning_rate"));
}

bool resumed_flags_apply(Config *config, const Config *stored, const Config *replaced, Flags *flags, Error *error) {
    const ConfigSection *train = config_section(replaced, "train");
    const char *batch_size = config_value(config_section(stored, "train"), "batch_size");
    if (config_entry(train, RULE_KEY)) {
        if (!flags->batch_size && batch_size && flag_still_applies(config, train, "batch_size") &&
            !overrides_set(flags, "train", "batch_size"))
            flags->batch_size = strtoull(batch_size, NULL, 10);
    } else if (train && flag_still_applies(config, train, "learning_rate") &&
               !overrides_set(flags, "train", "learning_rate")) {
        flags->lr_scaling = SCALING_NONE; // a rate that was given is never scaled
    }
    for (size_t i = 0; i < replaced->section_count; i++) {
        const ConfigSection *section = &replaced->sections[i];
        if (!apply_section(config, config_section(stored, section->name), section, flags, error))
            return false;
    }
    return true;
}

bool resumed_flags_undo(Config *config, const Config *replaced, Error *error) {
    for (size_t i = 0; i < replaced->section_count; i++) {
        const ConfigSection *section = &replaced->sections[i];
        for (const ConfigEntry *entry = section->entries; entry < section->entries + section->entry_count; entry++) {
            if (is_of_blocks(section, entry->key))
                continue;
            if (!former_value(entry))
                config_remove(config, section->name, entry->key);
            else if (!config_set(config, section->name, entry->key, former_value(entry), error))
                return false;
        }
    }
    return true;
}

static bool record_value(Config *record, const char *section, const char *key, const char *verb, const char *value,
                         Error *error) {
    char *text = NULL;
    if (asprintf(&text, "%s%s", value ? verb : ABSENT, value ? value : "") < 0)
        return fail_memory(error);
    const bool ok = config_set(record, section, key, text, error);
    free(text);
    return ok;
}

static bool record_key(Config *record, const ConfigSection *after, const char *key, const char *former, bool expands,
                       Error *error) {
    return record_value(record, after->name, key, WAS, former, error) &&
           (!expands || !config_is_layer(after) ||
            record_value(record, after->name, flag_value_key(key).text, IS, config_value(after, key), error));
}

static bool record_section(Config *record, const ConfigSection *before, const ConfigSection *after, bool expands,
                           Error *error) {
    for (size_t i = 0; before && i < before->entry_count; i++) {
        const ConfigEntry *entry = &before->entries[i];
        if (!config_entry(after, entry->key) && !record_key(record, after, entry->key, entry->value, expands, error))
            return false;
    }
    for (const ConfigEntry *entry = after->entries; entry < after->entries + after->entry_count; entry++) {
        const char *former = config_value(before, entry->key);
        // A key that a resume inherits from the checkpoint needs no record.
        const bool changed =
            former ? !config_same_text(entry->key, former, entry->value) : !inheritance_covers(after->name, entry->key);
        if (changed && !record_key(record, after, entry->key, former, expands, error))
            return false;
    }
    return true;
}

static bool carry_over(Config *record, const ConfigSection *carried, Error *error) {
    for (const ConfigEntry *entry = carried->entries; entry < carried->entries + carried->entry_count; entry++)
        if (is_of_blocks(carried, entry->key) && !config_set(record, carried->name, entry->key, entry->value, error))
            return false;
    return true;
}

bool resumed_flags_record(const Config *file, const Config *config, const Config *carried, const RateScaling *rule,
                          char **text, Error *error) {
    Config record = {0};
    bool ok = !rule || config_set(&record, "train", RULE_KEY, rate_scaling_names[*rule], error);
    const bool expands = expansion_is_needed(config);
    for (size_t i = 0; ok && i < config->section_count; i++)
        ok = record_section(&record, config_section(file, config->sections[i].name), &config->sections[i], expands,
                            error);
    for (size_t i = 0; ok && i < carried->section_count; i++)
        ok = carry_over(&record, &carried->sections[i], error);
    *text = ok && record.section_count ? config_text(&record) : NULL;
    ok = ok && (*text || !record.section_count || fail_memory(error));
    config_free(&record);
    return ok;
}
