// A checkpoint of the first release gives the answers that it gave, since its config is made to ask for them.
#include "data/data.h"

bool data_migrate_config(Config *config, Error *error) {
    return config_set(config, "data", "max_skipped", "0.5", error) &&
           config_set(config, "data", "keep_overlap", "true", error);
}
