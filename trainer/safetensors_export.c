#include "trainer/safetensors_export.h"

#include "cli/setup/inheritance.h"
#include "trainer/checkpoint.h"

#include <stdlib.h>
#include <string.h>

static bool is_kept(const ConfigSection *section, const char *key) {
    if (config_is_layer(section))
        return strcmp(key, "fresh") != 0;
    return strcmp(section->name, "data") == 0 && (strcmp(key, "format") == 0 || inheritance_covers("data", key));
}

static bool strip_config(Config *stripped, const Config *config, Error *error) {
    for (size_t i = 0; i < config->section_count; i++) {
        const ConfigSection *section = &config->sections[i];
        for (const ConfigEntry *entry = section->entries; entry < section->entries + section->entry_count; entry++) {
            // The key still says that there is a mean image, which the file holds.
            const char *value = strcmp(entry->key, "mean_file") == 0 ? "mean_image" : entry->value;
            if (is_kept(section, entry->key) && !config_set(stripped, section->name, entry->key, value, error))
                return false;
        }
    }
    return true;
}

bool safetensors_export(const Model *model, const char *path, Error *error) {
    Config stripped = {0};
    bool ok = strip_config(&stripped, model->config, error);
    char *text = ok ? config_text(&stripped) : NULL;
    const CheckpointNotes notes = {.config = text, .data = data_notes(model->data)};
    ok = ok && (text || fail_memory(error)) && checkpoint_export(path, model->net, model->values, &notes, error);
    free(text);
    config_free(&stripped);
    return ok;
}
