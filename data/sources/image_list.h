// Image files and their labels, from a folder with a folder for each class, or from a list file.
#pragma once

#include "data/sources/class_names.h"

// A zeroed list is empty.
typedef struct {
    const char *path; // of the folder or file
    char *root;
    size_t count;
    Bytes names;       // each ends with a NUL
    Bytes starts;      // size_t: of each image's name
    Bytes labels;      // int32_t
    Bytes lines;       // uint32_t, for a list file
    bool may_be_table; // not every line of a list file is a path, white space and a label
    char *class_names; // the class folders in byte order, or those of a table; NULL for bare numbers
    // For a list file in which each label has a folder of its own: their names in label order. Else NULL.
    char *folder_names;
} ImageList;

typedef struct {
    const char *other_set; // a folder that is no part of this set, even if it lies within; may be NULL
    const char *endings;   // of the files that count in class folders, such as "jpg, png"; NULL takes all images
    bool is_test;          // one class is then enough
    bool is_new;           // what looks like a mistake is refused
    bool names_test_root;  // advice is about `test_root`, since `root` serves the other set
} ListRules;

void image_list_free(ImageList *list);
// Relative to the root, unless a list gave it as absolute.
const char *image_list_name(const ImageList *list, size_t index);
// Puts the image's path, and its line in a list file, before the message.
void image_list_locate(const ImageList *list, size_t index, Error *error);
// Both replace the content of `file`, the second by at most `most` bytes. The message names no place.
bool image_file_read(const char *root, const char *name, Bytes *file, Error *error);
bool image_file_read_start(const char *root, const char *name, size_t most, Bytes *file, Error *error);
// False if memory ran out.
bool image_list_add(ImageList *list, const char *name);
// Puts the names, and nothing else, in byte order.
void image_list_sort(ImageList *list);
// Whether the name ends as pictures do that ctrain does not read, such as HEIC.
bool image_name_is_unread(const char *name);
