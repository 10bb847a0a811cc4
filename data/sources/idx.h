// What others ask of the source of IDX files.
#pragma once

#include "data/sources/source.h"

// Whether it is an IDX file with more than one number for each record.
bool idx_holds_images(const char *path);
// The height and width of labels that are N×H×W integers; 0×0 for any other file, or for NULL.
Pair idx_mask_size(const char *path);
// Makes an open set's labels masks, if they fit its images.
bool idx_take_masks(Source *source, Error *error);
