#include "cli/setup/class_count.h"

#include "data/labels.h"
#include "data/profile.h"

#include <stdlib.h>
#include <strings.h>

static const char *const size_keys[] = {"units", "filters"};

bool class_count_is_asked(const char *value) {
    return value && strcasecmp(value, "classes") == 0;
}

const ConfigSection *last_sized_section(const Config *config, const char **key) {
    for (size_t i = config->section_count; i-- > 0;)
        for (size_t k = 0; k < LENGTH(size_keys); k++)
            if (config_entry(&config->sections[i], *key = size_keys[k]))
                return &config->sections[i];
    return NULL;
}

// A trained net keeps its size, whichever classes the data now has. A block's layer has another name in a checkpoint.
static size_t trained_count(const Session *session, const ConfigSection *section, const char *key) {
    const char *value = config_value(config_section(&session->stored, section->name), key);
    const ConfigSection *last = value ? NULL : last_sized_section(&session->stored, &key);
    value = last ? config_value(last, key) : value;
    return value ? strtoull(value, NULL, 10) : 0;
}

// Without names only the training set tells, since a test set may lack the highest class.
static bool count_in_data(const Session *session, const DataRequest *request, bool may_read, size_t *count,
                          Error *error) {
    if (request->use == DATA_FOR_TRAIN)
        return data_output_count(session->data, count, error);
    const LabelKind kind = data_label_kind(session->data);
    const bool knows = data_class_name_count(session->data) > 0 || (kind != LABELS_ONE_CLASS && kind != LABELS_MASK);
    *count = knows ? data_label_count(session->data) : 0;
    if (knows || !may_read || !config_entry(config_section(&session->config, "data"), "train"))
        return true;
    DataRequest training = *request;
    training.use = DATA_FOR_TRAIN;
    Data *data = data_open(&session->config, &training, error);
    const bool ok = data && data_output_count(data, count, error);
    data_close(data);
    return ok || fail_within(error, "the classes must be counted");
}

bool class_count_fill_in(Session *session, const DataRequest *request, bool may_read, Error *error) {
    const Config *layers = session->unexpanded.section_count ? &session->unexpanded : &session->config;
    const bool is_trained = session->checkpoint.path && (session->resuming || request->use != DATA_FOR_TRAIN);
    size_t count = 0;
    for (ConfigSection *section = layers->sections; section < layers->sections + layers->section_count; section++) {
        for (size_t k = 0; k < LENGTH(size_keys); k++) {
            const ConfigEntry *entry = config_entry(section, size_keys[k]);
            if (!entry || !class_count_is_asked(entry->value))
                continue;
            if (is_trained)
                count = trained_count(session, section, size_keys[k]);
            if (!count && !count_in_data(session, request, may_read, &count, error))
                return false;
            if (!count)
                return fail_config(error, section, size_keys[k],
                                   "`%s = classes` needs labelled data to count them in; give %s, or write the number",
                                   size_keys[k], may_read ? "`train` in [data]" : "up --no-data");
            char text[24];
            snprintf(text, sizeof text, "%zu", count);
            ConfigEntry filled = *entry;
            filled.value = text;
            if (!config_put(section, &filled, error))
                return false;
        }
    }
    return true;
}
