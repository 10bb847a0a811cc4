// Finding image files and their labels: folder.c calls class_folders.c or list_file.c.
#pragma once

#include "data/sources/image_list.h"

// From class folders or a list file. A list's paths start from `root`, or from its own folder if that is NULL. NULL
// `rules` are those of a new training set. Free the list also after a failure.
bool image_list_read(ImageList *list, const char *path, const char *root, const ListRules *rules, Error *error);

// The two halves of image_list_read.
bool list_file_read(ImageList *list, const char *root, const ListRules *rules, Error *error);
bool class_folders_read(ImageList *list, const ListRules *rules, Error *error);
// The class_names that class_folders_read would give, without listing the images.
bool class_names_of_folder(const char *path, const char *other_set, ClassNames *names, Error *error);
