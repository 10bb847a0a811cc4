// What the path given to `ctrain init` holds: its format, and which parts of it are the training and the test set.
#pragma once

#include "config/config.h"

// Fills [data] of a zeroed config with `format`, `train`, and whichever of `test` and `root` apply.
// The paths start from the working folder. `test` may be NULL; it is then looked for.
bool sets_find(const char *path, const char *test, Config *config, Error *error);
