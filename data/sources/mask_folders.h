// Where the masks of a folder of images usually lie.
#pragma once

#include "base/file.h"

// Finds folders such as PATH/images and PATH/masks.
bool mask_folders_within(const char *path, PathText *images, PathText *masks);
// Finds the folder whose path has a word such as `masks` where this one has `images`.
bool mask_folder_beside(const char *images, PathText *masks);
