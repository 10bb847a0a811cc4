// Where the masks of a folder of images usually lie.
#pragma once

#include "base/file.h"

// Finds folders such as PATH/images and PATH/masks.
bool mask_folders_within(const char *path, PathText *images, PathText *masks);
// Finds the folder whose path has a word such as `masks` where this one has `images`, or after its name.
bool mask_folder_beside(const char *images, PathText *masks);
// Whether a file in or below the folder is named as a mask, as 7_mask.png is. `ending` may be NULL.
bool mask_folder_has_marked(const char *path, const char *ending);
