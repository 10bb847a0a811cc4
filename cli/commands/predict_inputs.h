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
    size_t below_length; // of the last entry's name below its folder
} Inputs;

// Refuses if there is no file at all. Unless NULL, `left_out` is a folder that is not searched where it lies below an
// argument.
bool inputs_list(Inputs *inputs, Words arguments, const char *left_out, Error *error);
// The caller frees *path, which is NULL after the last.
bool inputs_next(Inputs *inputs, char **path, Error *error);
// Of the path that inputs_next gave last: the part below its argument's folder, or else its name.
const char *inputs_short_name(const Inputs *inputs, const char *path);
void inputs_rewind(Inputs *inputs);
void inputs_free(Inputs *inputs);
