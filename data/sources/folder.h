// The source of image files.
#pragma once

#include "data/batch_layout.h"
#include "data/sources/class_folders.h"
#include "data/sources/table_file.h"

// As table_read without keys, for those who take only one class an image. Free the list also after a failure.
bool image_list_read(ImageList *list, const char *path, const char *root, const ListRules *rules, Error *error);
// Those of a table with several classes or with numbers.
Targets table_targets(size_t floats);
// Gives the scheme, if it does not bind yet, the table's kind and names.
bool label_scheme_adopt(LabelScheme *scheme, const Table *table, Error *error);
