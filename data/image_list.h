// Image files and their labels, from a folder with a folder for each class, or from a list file.
#pragma once

#include "base/buffer.h"
#include "base/error.h"

// Images count as grey if all of a spread of this many are.
enum { SAMPLED_IMAGES = 64 };

// A zeroed list is empty.
typedef struct ImageList {
    const char *path; // as given to image_list_read
    char *root;
    size_t count;
    Buffer names;      // each ends with a NUL
    Buffer starts;     // size_t: of each image's name
    Buffer labels;     // int32_t
    Buffer lines;      // uint32_t, for a list file
    char *class_names; // each ends with '\n'; NULL for a list file
} ImageList;

// A list file's paths start from `root`, or from its own folder if that is NULL. Class folders are numbered by their
// place in `class_names`, or in byte order if that is NULL. Free the list also after a failure.
bool image_list_read(ImageList *list, const char *path, const char *root, const char *class_names, Error *error);
void image_list_free(ImageList *list);
// Relative to the root, unless a list gave it as absolute.
const char *image_list_name(const ImageList *list, size_t index);
// Puts the image's path, and its line in a list file, before the message.
void image_list_locate(const ImageList *list, size_t index, Error *error);
// Replaces the content of `file`. The message names no place.
bool image_file_read(const char *root, const char *name, Buffer *file, Error *error);

// Both give names that each end with '\n', which the caller frees: the lines of a file, and a folder's sub-folders.
bool class_names_read(const char *path, char **names, Error *error);
bool class_names_of_folder(const char *path, char **names, Error *error);
