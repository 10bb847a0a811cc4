#pragma once

#include "data/sources/image_list.h"

// From class folders or a list file. A list's paths start from `root`, or from its own folder if that is NULL. NULL
// `rules` are those of a new training set. Free the list also after a failure.
bool image_list_read(ImageList *list, const char *path, const char *root, const ListRules *rules, Error *error);
