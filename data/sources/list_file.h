// A list of images: on each line a path and a class number.
#pragma once

#include "data/sources/image_list.h"

// Reads list->path. Its paths start from `root`, or from its own folder if that is NULL.
bool list_file_read(ImageList *list, const char *root, const ListRules *rules, Error *error);
// Fills list->folder_names from the labels and the paths.
bool list_find_folder_names(ImageList *list, Error *error);
