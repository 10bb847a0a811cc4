// The paths of a list, which may have been written on another machine or for another folder.
#pragma once

#include "base/file.h"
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

// The key of [data] that sets the root.
const char *list_root_key(const ListRules *rules);
// Sets list->root: to the list's own folder if `root` is NULL.
bool list_take_root(ImageList *list, const char *root, const ListRules *rules, Error *error);
// Refuses a list whose paths do not start from its root, and names the folder from which they do if it is near.
bool list_check_root(const ImageList *list, const ListRules *rules, Error *error);

// For a table, whose names may be ids: paths that lack the ending.

typedef struct {
    char text[8];
} Ending;

// Whether an image has this id, and with which ending, which may be empty. `ending` comes in as the first to try.
// `endings` is the key of [data], or NULL.
bool list_find_ending(const char *root, const char *id, const char *endings, Ending *ending);
// The same for any but the ending that comes in.
bool list_find_other_ending(const char *root, const char *id, const char *endings, Ending *ending);
// Whether at least half of a spread of the names or ids are there.
bool list_is_in_root(const ImageList *list);
// Gives the nearest folder that has most of them. Returns how many folders fit as well as that one, itself included.
size_t list_find_root(const ImageList *list, PathText *root);
