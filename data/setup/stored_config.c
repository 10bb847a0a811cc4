// A checkpoint of the first release gives the answers that it gave, since its config is made to ask for them.
#include "data/data.h"

#include "base/file.h"
#include "data/sources/pack_notes.h"

#include <stdlib.h>

// NULL also if it is empty.
static const char *value_of(const Config *config, const char *key) {
    const char *const value = config_value(config_section(config, "data"), key);
    return value && *value ? value : NULL;
}

// Packed records were not reordered if the database was named by its data.mdb, and a mean file never was.
static bool keep_channel_orders(Config *config, Error *error) {
    const bool lmdb = config_chooses(config, "data", "format", "lmdb");
    const char *const database = value_of(config, "train");
    PackNotes notes;
    Error ignored;
    if (lmdb && config_chooses(config, "data", "channel_order", "rgb") && database && path_exists(database) &&
        !path_is_folder(database) && pack_notes_read(database, &notes, &ignored) && notes.bgr &&
        !config_set(config, "data", "channel_order", "bgr", error))
        return false;
    const bool bgr = value_of(config, "channel_order") ? config_chooses(config, "data", "channel_order", "bgr") : lmdb;
    return !value_of(config, "mean_file") || config_set(config, "data", "mean_order", bgr ? "bgr" : "rgb", error);
}

bool data_migrate_config(Config *config, Error *error) {
    if (!config_set(config, "data", "max_skipped", "0.5", error) ||
        !config_set(config, "data", "keep_overlap", "true", error))
        return false;
    if (config_chooses(config, "data", "format", "leela"))
        return true;
    if (config_chooses(config, "data", "format", "folder") &&
        !config_set(config, "data", "endings", "jpg, jpeg, jpe, jfif, png", error))
        return false;
    if (value_of(config, "resize") ||
        (value_of(config, "resized_crop") && strtod(value_of(config, "resized_crop"), NULL) > 0))
        config_remove(config, "data", "image_size");
    return config_set(config, "data", "alpha", "drop", error) &&
           config_set(config, "data", "high_byte", "true", error) &&
           config_set(config, "data", "fast_jpeg", "always", error) && keep_channel_orders(config, error);
}
