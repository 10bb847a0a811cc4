#include "data/sources/list_paths.h"

#include "base/file_kind.h"
#include "base/folder_walk.h"
#include "data/sources/found_files.h"
#include "formats/image.h"

#include <ctype.h>
#include <strings.h>

enum { MAX_MISSES = 256, TRIED_IMAGES = 16, MAX_TRIED_FOLDERS = 1000, MAX_MISSED_IDS = 4 };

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

const char *list_root_key(const ListRules *rules) {
    return rules->names_test_root ? "test_root" : "root";
}

bool list_take_root(ImageList *list, const char *root, const ListRules *rules, Error *error) {
    if (root && path_exists(root) && !path_is_folder(root)) {
        file_type_error(error, file_type(root), "a folder",
                        rules->names_test_root ? "give `test_root` the folder of the images"
                                               : "give `root` the folder of the images");
        return fail_within(error, "%s", root);
    }
    return (list->root = root ? strdup(root) : path_folder(list->path)) || fail_memory(error);
}

static bool has_ending(const char *root, const char *id, const char *endings, const Ending *ending) {
    PathText name;
    snprintf(name.text, sizeof name.text, "%s%s", id, ending->text);
    return path_exists_in(root, name.text) && found_file_kind(root, name.text, endings) == FOUND_IMAGE;
}

bool list_find_other_ending(const char *root, const char *id, const char *endings, Ending *ending) {
    for (size_t i = 0; i < 2 * (size_t)IMAGE_ENDINGS; i++) {
        Ending other;
        snprintf(other.text, sizeof other.text, "%s", image_endings[i % IMAGE_ENDINGS]);
        for (char *at = other.text; i >= IMAGE_ENDINGS && *at; at++)
            *at = (char)toupper((unsigned char)*at);
        if (strcasecmp(other.text, ending->text) != 0 && has_ending(root, id, endings, &other)) {
            *ending = other;
            return true;
        }
    }
    return false;
}

bool list_find_ending(const char *root, const char *id, const char *endings, Ending *ending) {
    Ending other = {""};
    if (has_ending(root, id, endings, ending))
        return true;
    if (!has_ending(root, id, endings, &other) && !list_find_other_ending(root, id, endings, &other))
        return false;
    *ending = other;
    return true;
}

typedef struct {
    const ImageList *list;
    bool takes_ids;
    const char *above; // the folder whose folders are being tried
    bool descends;     // and theirs
    size_t tried_folders;
    size_t best_rank, ties; // twice the images found, and 1 for a folder that is named after the list
    char best[PATH_MAX];
} RootSearch;

// An id that is not there costs many tries, so those end early.
static size_t count_found(const ImageList *list, const char *root, bool as_written, bool takes_ids) {
    const size_t tried = min_size(list->count, TRIED_IMAGES);
    size_t found = 0;
    Ending ending = {""};
    for (size_t i = 0; i < tried && (found || !takes_ids || i < MAX_MISSED_IDS); i++) {
        const char *name = image_list_name(list, i * list->count / tried);
        name += as_written ? 0 : strspn(name, "/");
        found += takes_ids && !image_name_is_known(name) ? list_find_ending(root, name, NULL, &ending)
                                                         : path_exists_in(root, name);
    }
    return found;
}

// train_labels.csv goes with train-jpg rather than test-jpg.
static void try_root(RootSearch *search, const char *root) {
    const size_t found = count_found(search->list, root, false, search->takes_ids);
    const char *const name = path_name(search->list->path);
    const size_t word = strcspn(name, "._- ");
    char real[PATH_MAX];
    if (2 * found + search->takes_ids <= min_size(search->list->count, TRIED_IMAGES) || !found ||
        !realpath(root, real) || strcmp(real, search->best) == 0)
        return;
    const size_t rank = 2 * found + (word && strncasecmp(path_name(real), name, word) == 0);
    search->ties = rank > search->best_rank ? 1 : search->ties + (rank == search->best_rank);
    if (rank > search->best_rank)
        memcpy(search->best, real, strlen(real) + 1);
    search->best_rank = max_size(search->best_rank, rank);
}

static bool try_inner_folder(void *context, const char *name, bool folder);

static void try_folders_in(RootSearch *search, const char *folder) {
    const char *const above = search->above;
    Error ignored;
    search->above = folder;
    (void)folder_walk(&(FolderWalk){folder, "", false, try_inner_folder, search}, &ignored);
    search->above = above;
}

static bool try_inner_folder(void *context, const char *name, bool folder) {
    RootSearch *const search = context;
    if (!folder || search->tried_folders++ >= MAX_TRIED_FOLDERS)
        return true;
    const PathText path = path_below(search->above, name);
    if (!search->descends) {
        try_root(search, path.text);
        return true;
    }
    search->descends = false;
    try_folders_in(search, path.text);
    search->descends = true;
    return true;
}

// In the root, the list's folder and the working folder: each of them, the one above it, and those in it.
static void search_root(RootSearch *search, const char *const *starts, size_t count) {
    for (size_t i = 0; i < count; i++) {
        try_root(search, starts[i]);
        try_root(search, path_below(starts[i], "..").text);
    }
    for (size_t i = 0; i < 2 * count; i++) {
        search->tried_folders = 0;
        try_folders_in(search, path_below(starts[i % count], i < count ? "." : "..").text);
    }
}

bool list_is_in_root(const ImageList *list) {
    return list->count && 2 * count_found(list, list->root, true, true) >= min_size(list->count, TRIED_IMAGES);
}

size_t list_find_root(const ImageList *list, PathText *root) {
    RootSearch search = {.list = list, .takes_ids = true};
    const PathText own = path_above(list->path);
    try_root(&search, own.text);
    for (size_t depth = 1; depth <= 2 && !search.ties; depth++) {
        search.descends = depth == 2;
        search.tried_folders = 0;
        try_folders_in(&search, own.text);
    }
    search.descends = false;
    if (!search.ties)
        search_root(&search, (const char *[]){own.text}, 1);
    snprintf(root->text, sizeof root->text, "%s", search.best);
    return search.ties;
}

bool list_check_root(const ImageList *list, const ListRules *rules, Error *error) {
    const char *const key = list_root_key(rules);
    const size_t tried = min_size(list->count, TRIED_IMAGES);
    const size_t found = count_found(list, list->root, true, false);
    if (2 * found >= tried)
        return true;
    RootSearch search = {.list = list};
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
