// The [data] section as a checkpoint stores it.
#pragma once

#include "config/config.h"
#include "data/types.h"

// Writes what was learnt from the data (shape, channel order, image size, units) into [data], so that a checkpoint's
// config serves `predict` and `export` without the data.
bool data_pin_config(const Data *data, Config *config, Error *error);
// Spells out, in a config of the first release, the defaults that have changed since.
bool data_migrate_config(Config *config, Error *error);
