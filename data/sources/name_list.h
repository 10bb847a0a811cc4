// A text file that picks some of a folder's images, as Pascal VOC's train.txt does.
#pragma once

#include "data/sources/image_list.h"

// Sets picked[i] for each image that a line names, with or without its extension. Words after the name are passed over.
bool name_list_pick(const char *path, const ImageList *images, bool *picked, Error *error);
