// For a flag that names IDX images: idx_labels.c finds their labels, with the help of idx.c.
#pragma once

#include "config/config.h"

// Whether it is an IDX file with more than one number for each record.
bool idx_holds_images(const char *path);
// Where a flag has named IDX images and no labels, sets the labels that belong to them, or refuses. A key that a flag
// set is known by its line of 0.
bool data_follow_labels(Config *config, Error *error);
