// The files to predict on: the arguments in their order, with each folder replaced by the images below it, in byte
// order.
#pragma once

#include "base/key_table.h"
#include "base/sorted_texts.h"
#include "cli/flags.h"

// Start from a zeroed one, and call inputs_free whatever happened.
typedef struct {
    Words arguments;
    SortedTexts entries; // an argument's number, and for a folder the name below it
    KeyTable unread;     // for each name and stem of an image of an unread format: whether it has a converted copy
    size_t count;
} Inputs;

// Refuses if there is no file at all.
bool inputs_list(Inputs *inputs, Words arguments, Error *error);
// The caller frees *path, which is NULL after the last.
bool inputs_next(Inputs *inputs, char **path, Error *error);
void inputs_rewind(Inputs *inputs);
void inputs_free(Inputs *inputs);
