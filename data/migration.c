// A checkpoint of the first release gives the answers that it gave, since its config is made to ask for them.
#include "data/data.h"

#include <strings.h>

static bool has_value(const Config *config, const char *key, const char *value) {
    const char *const found = config_value(config_section(config, "data"), key);
    return found && strcasecmp(found, value) == 0;
}

// The mean file was taken to be in the order of the records.
static bool keep_mean_order(Config *config, Error *error) {
    const char *const path = config_value(config_section(config, "data"), "mean_file");
    const bool bgr = has_value(config, "channel_order", "bgr") ||
                     (has_value(config, "format", "lmdb") && !has_value(config, "channel_order", "rgb"));
    return !path || !*path || config_set(config, "data", "mean_order", bgr ? "bgr" : "rgb", error);
}

bool data_migrate_config(Config *config, Error *error) {
    if (!config_set(config, "data", "max_skipped", "0.5", error) ||
        !config_set(config, "data", "keep_overlap", "true", error))
        return false;
    return has_value(config, "format", "leela") ||
           (config_set(config, "data", "alpha", "drop", error) &&
            config_set(config, "data", "high_byte", "true", error) &&
            config_set(config, "data", "fast_jpeg", "always", error) && keep_mean_order(config, error));
}
