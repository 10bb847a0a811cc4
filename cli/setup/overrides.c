#include "cli/setup/overrides.h"

#include "config/expansion.h"
#include "trainer/train_options.h"

#include <math.h>
#include <stdlib.h>
#include <string.h>

const char *overrides_rival(const char *section, const char *key) {
    static const char *const rivals[][3] = {{"train", "steps", "epochs"}, {"data", "mean", "mean_file"}};
    for (size_t i = 0; i < LENGTH(rivals); i++)
        for (size_t side = 1; side <= 2; side++)
            if (strcasecmp(section, rivals[i][0]) == 0 && strcasecmp(key, rivals[i][side]) == 0)
                return rivals[i][3 - side];
    return NULL;
}

static bool set_key(Config *config, const char *section, const char *key, const char *value, Error *error) {
    if (overrides_rival(section, key))
        config_remove(config, section, overrides_rival(section, key));
    return config_set(config, section, key, value, error);
}

// flags_parse has checked the form, section.key=value.
static bool apply_setting(Config *config, const char *setting, bool beside_checkpoint, Error *error) {
    char *section = strdup(setting);
    if (!section)
        return fail_memory(error);
    char *value = strchr(section, '=');
    *value++ = '\0';
    char *key = strrchr(section, '.');
    *key++ = '\0';
    bool ok = true;
    const ConfigEntry *entry = config_entry(config_section(config, section), key);
    // A layer that a block will make loses the key through an empty value.
    if (*value || (!(entry && entry->line) && expansion_may_make(config, section)))
        ok = set_key(config, section, key, value, error);
    else if (beside_checkpoint || entry)
        config_remove(config, section, key);
    else
        ok = fail_input(error, "there is no such key to remove; give a value, or check the name");
    free(section);
    return ok || fail_within(error, "--set %s", setting);
}

static bool names_section(const char *setting, const char *section) {
    const char *dot = memrchr(setting, '.', strcspn(setting, "="));
    const size_t length = (size_t)(dot - setting);
    const bool any_case = strcmp(section, "train") == 0 || strcmp(section, "data") == 0;
    return length == strlen(section) && (any_case ? strncasecmp : strncmp)(setting, section, length) == 0;
}

const char *overrides_value(const Flags *flags, const char *section, const char *key) {
    for (size_t i = flags->settings.count; i-- > 0;) {
        const char *setting = flags->settings.items[i];
        const size_t start = strlen(section) + 1;
        if (names_section(setting, section) && strncasecmp(setting + start, key, strlen(key)) == 0 &&
            setting[start + strlen(key)] == '=')
            return setting + start + strlen(key) + 1;
    }
    return NULL;
}

bool overrides_set(const Flags *flags, const char *section, const char *key) {
    return overrides_value(flags, section, key) != NULL;
}

bool overrides_apply_to_layers(Config *config, const Config *changed, const Flags *flags, Error *error) {
    for (size_t i = 0; i < changed->section_count; i++) {
        const char *name = changed->sections[i].name;
        if (!config_is_layer(&changed->sections[i]) ||
            !(config_section(config, name) || changed->sections[i].line == 0))
            continue;
        for (size_t k = 0; k < flags->settings.count; k++)
            if (names_section(flags->settings.items[k], name) &&
                !apply_setting(config, flags->settings.items[k], true, error))
                return false;
    }
    return true;
}

// For `test`, --data names what is tested, and labels given with it are that set's.
static bool apply_data(Config *config, const Flags *flags, Error *error) {
    const char *train = flags->data ? flags->data : flags->tested_data;
    if (!flags->tested_data || flags->test_data)
        return (!train || config_set(config, "data", "train", train, error)) &&
               (!flags->test_data || config_set(config, "data", "test", flags->test_data, error));
    const char *labels = config_value(config_section(config, "data"), "train_labels");
    const bool moves =
        labels && overrides_set(flags, "data", "train_labels") && !overrides_set(flags, "data", "test_labels");
    return config_set(config, "data", "test", flags->tested_data, error) &&
           (!moves || config_set(config, "data", "test_labels", labels, error));
}

static bool set_size(Config *config, const char *key, size_t value, Error *error) {
    char text[24];
    snprintf(text, sizeof text, "%zu", value);
    return set_key(config, "train", key, text, error);
}

// In 15 digits where those read back as the same number.
static bool set_real(Config *config, const char *key, double value, Error *error) {
    char text[32];
    snprintf(text, sizeof text, "%.15g", value);
    if (strtod(text, NULL) != value)
        snprintf(text, sizeof text, "%.17g", value);
    return set_key(config, "train", key, text, error);
}

static bool apply_batch_size(Config *config, const Flags *flags, double *rate_factor, Error *error) {
    TrainOptions before;
    if (!train_options_parse(&before, config, false, error))
        return false;
    const ConfigSection *train = config_section(config, "train");
    if (config_entry(train, "batch_size") && config_entry(train, "learning_rate") && flags->learning_rate < 0 &&
        flags->lr_scaling != SCALING_NONE) {
        const double ratio = (double)flags->batch_size / (double)before.batch_size;
        *rate_factor = flags->lr_scaling == SCALING_SQRT ? sqrt(ratio) : ratio;
        if (!set_real(config, "learning_rate", before.learning_rate * *rate_factor, error))
            return false;
    }
    if (flags->command->evaluates || flags->phase == PHASE_TEST)
        config_remove(config, "train", "test_batch_size");
    return set_size(config, "batch_size", flags->batch_size, error);
}

bool overrides_apply(Config *config, const Flags *flags, bool beside_checkpoint, double *rate_factor, Error *error) {
    *rate_factor = 1;
    for (size_t i = 0; i < flags->settings.count; i++)
        if (!apply_setting(config, flags->settings.items[i], beside_checkpoint, error))
            return false;
    return apply_data(config, flags, error) &&
           (flags->steps == FLAG_ABSENT || set_size(config, "steps", flags->steps, error)) &&
           (flags->epochs == 0 || set_real(config, "epochs", flags->epochs, error)) &&
           (flags->seed == FLAG_ABSENT || set_size(config, "seed", flags->seed, error)) &&
           (!flags->batch_size || apply_batch_size(config, flags, rate_factor, error)) &&
           (flags->learning_rate < 0 || set_real(config, "learning_rate", flags->learning_rate, error));
}
