// For a flag that names IDX images: idx_labels.c finds their labels, with the help of idx.c.
#pragma once

#include "base/tensor.h"
#include "config/config.h"

// Whether it is an IDX file with more than one number for each record.
bool idx_holds_images(const char *path);
// The height and width of labels that are N×H×W integers; 0×0 for any other file, or for NULL.
Pair idx_mask_size(const char *path);
// Makes an open IDX set's labels masks, if they fit its images.
struct Source;
bool idx_take_masks(struct Source *source, Error *error);
// Where a flag has named IDX images and no labels, sets the labels that belong to them, or refuses. A key that a flag
// set is known by its line of 0.
bool data_follow_labels(Config *config, Error *error);
