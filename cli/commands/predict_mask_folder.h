// The folder that `predict` writes masks into: a PNG for each image, under the image's name.
#pragma once

#include "cli/commands/predict_inputs.h"
#include "cli/output_file.h"
#include "formats/class_map.h"

// Where the mask of an image with this inputs_short_name goes.
PathText mask_folder_path(const char *folder, const char *name);
// Refuses if two images would share a mask, or a mask would replace what it may not. Otherwise makes the folder.
bool mask_folder_prepare(const Flags *flags, const Config *config, Inputs *inputs, Error *error);
// The file appears only once it is whole.
bool mask_folder_write(const char *path, const ClassMap *map, Error *error);
