// Where the images of a list or table lie, if not beside it.
#pragma once

#include "config/config.h"

// Adds `root` and `test_root` to a [data] section of `format = folder`, where they are needed and not given.
bool roots_find(Config *config, Error *error);
