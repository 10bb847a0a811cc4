// IDX labels and masks are kept apart from their images, so a flag that names other images must bring other labels.
#pragma once

#include "config/config.h"

// Where a flag has named such images and no labels, sets the labels that belong to them, or refuses. A key that a flag
// set is known by its line of 0.
bool data_follow_labels(Config *config, Error *error);
