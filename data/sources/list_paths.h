// The paths of a list, which may have been written on another machine or for another folder.
#pragma once

#include "data/sources/image_list.h"

// Zero all but the first two members.
typedef struct {
    const char *root;
    bool root_given;
    enum { BACKSLASH_UNSEEN, BACKSLASH_PARTS_FOLDERS, BACKSLASH_IN_NAMES } backslash;
    KeyTable folders; // from the folder of an absolute path to the bytes (size_t) that `root` replaces
    size_t misses;
    Bytes result;
} ListPaths;

// The path that is meant, absolute or from the root. It lasts until the next call. NULL if memory ran out.
const char *list_paths_resolve(ListPaths *paths, const char *written);
void list_paths_free(ListPaths *paths);
// Refuses a list whose paths do not start from its root, and names the folder from which they do if it is near.
// `key` is the one of [data] that sets the root.
bool list_check_root(const ImageList *list, const char *key, Error *error);
