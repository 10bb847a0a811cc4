// Reads the mask file of an image, so that the two lie alike.
#pragma once

#include "data/sources/source.h"

// The `read_mask` of a source of image files. `name` is relative to `root`. The message names no place.
bool mask_file_read(const char *root, const char *name, const DataSettings *settings, const ImageHeader *image,
                    MaskMemory *memory, Error *error);
