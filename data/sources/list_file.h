#pragma once

#include "data/sources/image_list.h"

bool list_file_read(ImageList *list, const char *root, const ListRules *rules, Error *error);
