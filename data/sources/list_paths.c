#include "data/sources/list_paths.h"

#include "base/file.h"
#include "base/folder_walk.h"

#include <ctype.h>

enum { MAX_MISSES = 256, TRIED_IMAGES = 16, MAX_TRIED_FOLDERS = 1000 };

static bool has_drive(const char *path) {
    return isalpha((unsigned char)path[0]) && path[1] == ':' && path[2] == '/';
}

// Whether the root may replace the first `cut` bytes of an absolute path. They must usually end with the root's own
// name, since otherwise a missing file could be taken from another set that uses the same file names.
static bool may_cut(const ListPaths *paths, const char *path, size_t cut) {
    if (cut == strspn(path, "/") || (has_drive(path) && (cut == 3 || paths->root_given)))
        return true;
    char *const root = path_absolute(paths->root);
    const size_t length = root ? strlen(path_name(root)) : cut;
    const bool named = cut > length + 1 && path[cut - length - 2] == '/' &&
                       strncmp(path + cut - length - 1, path_name(root), length) == 0;
    free(root);
    return named;
}

// How much of an absolute path the root replaces: nothing if the file is where it says. SIZE_MAX if it is nowhere.
static size_t find_cut(const ListPaths *paths, const char *path) {
    if (path_exists_in(paths->root, path))
        return 0;
    for (const char *slash = path; (slash = strchr(slash, '/')); slash++)
        if (slash[1] != '/' && may_cut(paths, path, (size_t)(slash + 1 - path)) &&
            path_exists_in(paths->root, slash + 1))
            return (size_t)(slash + 1 - path);
    return SIZE_MAX;
}

// The disk is asked once for each folder.
static const char *place_absolute(ListPaths *paths, const char *path) {
    const uint64_t key = digest_bytes(0, path, (size_t)(path_name(path) - path));
    const size_t known = key_table_find(&paths->folders, key);
    if (known != KEY_ABSENT)
        return path + ((const size_t *)paths->folders.values.data)[known];
    const size_t cut = paths->folders.count || paths->misses < MAX_MISSES ? find_cut(paths, path) : SIZE_MAX;
    paths->misses += cut == SIZE_MAX;
    if (cut == SIZE_MAX)
        return path;
    return key_table_value(&paths->folders, key, &cut, sizeof cut) ? path + cut : NULL;
}

const char *list_paths_resolve(ListPaths *paths, const char *written) {
    const char *const home =
        strncmp(written, "~/", 2) == 0 && !path_exists_in(paths->root, "~") ? getenv("HOME") : NULL;
    const char *const rest = written + (home != NULL);
    char *const path = bytes_resize(&paths->result, (home ? strlen(home) : 0) + strlen(rest) + 1);
    if (!path)
        return NULL;
    snprintf(path, paths->result.size, "%s%s", home ? home : "", rest);
    if (paths->backslash == BACKSLASH_UNSEEN && strchr(path, '\\'))
        paths->backslash = path_exists_in(paths->root, path) ? BACKSLASH_IN_NAMES : BACKSLASH_PARTS_FOLDERS;
    for (char *at = path; paths->backslash == BACKSLASH_PARTS_FOLDERS && (at = strchr(at, '\\'));)
        *at = '/';
    return path[0] == '/' || has_drive(path) ? place_absolute(paths, path) : path;
}

void list_paths_free(ListPaths *paths) {
    key_table_free(&paths->folders);
    bytes_free(&paths->result);
}

typedef struct {
    const ImageList *list;
    const char *above; // the folder whose folders are being tried
    size_t tried_folders, most_found;
    char best[PATH_MAX];
} RootSearch;

static size_t count_found(const ImageList *list, const char *root, bool as_written) {
    const size_t tried = min_size(list->count, TRIED_IMAGES);
    size_t found = 0;
    for (size_t i = 0; i < tried; i++) {
        const char *const name = image_list_name(list, i * list->count / tried);
        found += path_exists_in(root, as_written ? name : name + strspn(name, "/"));
    }
    return found;
}

static void try_root(RootSearch *search, const char *root) {
    const size_t found = count_found(search->list, root, false);
    if (found > search->most_found && realpath(root, search->best))
        search->most_found = found;
}

static bool try_inner_folder(void *context, const char *name, bool folder) {
    RootSearch *const search = context;
    if (folder && search->tried_folders++ < MAX_TRIED_FOLDERS)
        try_root(search, path_below(search->above, name).text);
    return true;
}

// In the root, the list's folder and the working folder: each of them, the one above it, and those in it.
static void search_root(RootSearch *search, const char *const *starts, size_t count) {
    for (size_t i = 0; i < count; i++) {
        try_root(search, starts[i]);
        try_root(search, path_below(starts[i], "..").text);
    }
    for (size_t i = 0; i < 2 * count; i++) {
        const PathText path = path_below(starts[i % count], i < count ? "." : "..");
        Error ignored;
        search->above = path.text;
        search->tried_folders = 0;
        (void)folder_walk(&(FolderWalk){path.text, "", false, try_inner_folder, search}, &ignored);
    }
}

bool list_check_root(const ImageList *list, const char *key, Error *error) {
    const size_t tried = min_size(list->count, TRIED_IMAGES);
    const size_t found = count_found(list, list->root, true);
    if (2 * found >= tried)
        return true;
    RootSearch search = {.list = list, .most_found = tried / 2};
    search_root(&search, (const char *[]){list->root, path_above(list->path).text, "."}, 3);
    if (found && !search.best[0])
        return true;
    if (search.best[0])
        error_set(error, STATUS_INPUT,
                  "no such file: the list's paths start from another folder; set `%s = %s` in [data], or give pack "
                  "that --root",
                  key, search.best);
    else
        error_set(error, STATUS_INPUT,
                  "no such file, nor any other that was tried; set `%s` in [data], or give pack --root, to the "
                  "folder that the list's paths start from",
                  key);
    size_t missing = 0;
    while (missing + 1 < list->count && path_exists_in(list->root, image_list_name(list, missing)))
        missing++;
    image_list_locate(list, missing, error);
    return false;
}
