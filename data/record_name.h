// What a user knows a record by.
#pragma once

#include "base/file.h"
#include "data/types.h"

// False for Leela positions, which have no lasting numbers.
bool data_names_records(const Data *data);
// Of the record with this number in an open set: an image file's path, a database's key, or else the number.
PathText data_record_name(Data *data, DataSet set, uint64_t number);
// Whether the path leads to one of the image or mask files of the open sets.
bool data_has_image_file(const Data *data, const char *path);
