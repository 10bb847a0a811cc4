// Images in a folder for each class.
#pragma once

#include "data/sources/image_list.h"

// Reads list->path.
bool class_folders_read(ImageList *list, const ListRules *rules, Error *error);
// The class_names that class_folders_read would give, without listing the images.
bool class_names_of_folder(const char *path, const char *other_set, ClassNames *names, Error *error);
