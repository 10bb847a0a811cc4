#include "data/setup/stored_config.h"

#include "base/file.h"
#include "data/setup/keys.h"
#include "data/setup/setup.h"
#include "data/sources/pack_notes.h"

static bool pin(Config *config, bool matters, const char *key, const char *value, Error *error) {
    return !matters || config_entry(config_section(config, "data"), key) ||
           config_set(config, "data", key, value, error);
}

static bool pin_size(Config *config, const char *key, Pair size, Error *error) {
    char text[48];
    snprintf(text, sizeof text, "%zux%zu", size.h, size.w);
    return pin(config, size.h > 0, key, text, error);
}

static bool pin_number(Config *config, bool matters, const char *key, double number, Error *error) {
    char text[48];
    snprintf(text, sizeof text, "%.10g", number);
    return pin(config, matters, key, text, error);
}

// Nine digits give a float back exactly.
static bool pin_units(const LabelScheme *scheme, Config *config, const char *key, bool offsets, Error *error) {
    char *text = NULL;
    size_t size = 0;
    FILE *const out = open_memstream(&text, &size);
    for (size_t i = 0; out && i < scheme->names.count; i++)
        fprintf(out, "%s%.9g", i ? ", " : "", offsets ? scheme->units[i].offset : scheme->units[i].factor);
    const bool ok =
        out && memstream_finish(out, &text) ? config_set(config, "data", key, text, error) : fail_memory(error);
    free(text);
    return ok;
}

static bool pin_labels(const Data *data, Config *config, Error *error) {
    const LabelScheme *const scheme = &data->scheme;
    const size_t width = label_width(&data->pipeline.targets);
    if (scheme->kind <= LABELS_ONE_CLASS)
        return pin_number(config, width > 0, "label_width", (double)width, error);
    return (data->pipeline.settings.label_kind ||
            config_set(config, "data", "label_kind", label_kind_names[scheme->kind], error)) &&
           (!data->learnt_units || (pin_units(scheme, config, "label_mean", true, error) &&
                                    pin_units(scheme, config, "label_std", false, error)));
}

// `alpha` and `mean_order` are pinned where the first release would read the data differently, so that it refuses the
// checkpoint for an unknown key.
bool data_pin_config(const Data *data, Config *config, Error *error) {
    const Pipeline *const pipeline = &data->pipeline;
    const DataSettings *const settings = &pipeline->settings;
    const bool colour = !pipeline->type->chunked && pipeline->format.shape.c == 3;
    const bool deep = settings->white_level > 0;
    return pin(config, true, "shape", shape_name(pipeline->format.shape).text, error) &&
           pin(config, colour, "channel_order", channel_order_names[settings->channel_order], error) &&
           pin_labels(data, config, error) && pin_size(config, "stretch", settings->stretch, error) &&
           pin_size(config, "image_size", settings->image_size, error) &&
           pin(config, settings->stretch_antialias != settings->antialias, "stretch_antialias",
               settings->stretch_antialias ? "true" : "false", error) &&
           pin_number(config, deep || pipeline->takes_no_bytes, "white_level", settings->white_level, error) &&
           pin(config, deep, "stored_units", settings->stored_units ? "true" : "false", error) &&
           pin(config, pipeline->met_alpha, "alpha", alpha_names[settings->alpha], error) &&
           pin(config, pipeline->reversed_mean, "mean_order", channel_order_names[settings->mean_order], error);
}

// NULL also if it is empty.
static const char *value_of(const Config *config, const char *key) {
    const char *const value = config_value(config_section(config, "data"), key);
    return value && *value ? value : NULL;
}

// The first release did not swap the channels of a mean file, nor of a packed database that was named by its data.mdb.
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
