// What the path given to `ctrain init` holds: its format, and which parts of it are the training and the test set.
#pragma once

#include "config/config.h"

// Fills [data] of a zeroed config with `format`, `train` and perhaps `test`, which is looked for if it is NULL, and
// with the folders of their masks. The paths start from the working folder.
bool sets_find(const char *path, const char *test, Config *config, Error *error);
