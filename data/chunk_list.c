#include "data/chunk_list.h"

#include "base/file.h"
#include "base/options.h"
#include "base/random.h"
#include "data/folder_walk.h"

#include <glob.h>
#include <limits.h>
#include <time.h>

static const uint64_t SECOND = 1000000000;

uint64_t change_time(const struct stat *status) {
    return (uint64_t)status->st_mtim.tv_sec * SECOND + (uint64_t)status->st_mtim.tv_nsec;
}

static uint64_t path_time(const char *path) {
    struct stat status;
    return path && stat(path, &status) == 0 ? change_time(&status) : 0;
}

static const char *name_of(const ChunkList *list, const ChunkFile *file) {
    return (const char *)list->names.data + file->name;
}

char *chunk_list_path(const ChunkList *list, const ChunkFile *file) {
    return path_join(list->root, name_of(list, file));
}

void chunk_list_free(ChunkList *list) {
    free(list->root);
    buffer_free(&list->names);
    buffer_free(&list->files);
    *list = (ChunkList){0};
}

bool chunk_list_is_current(const ChunkList *list) {
    return list->folder_time && list->folder_time == path_time(list->root);
}

static size_t length_without_gz(const char *name) {
    return strlen(name) - (path_ends_with(name, ".gz") ? 3 : 0);
}

static uint64_t hash_bytes(uint64_t hash, const char *bytes, size_t size) {
    for (size_t i = 0; i < size; i++)
        hash = (hash ^ (uint8_t)bytes[i]) * 0x100000001b3ULL;
    return hash;
}

static bool add_file(ChunkList *list, const char *name) {
    const ChunkFile file = {random_bits(hash_bytes(0, name, length_without_gz(name)), 0), 0, list->names.size};
    list->count++;
    return buffer_append(&list->files, &file, sizeof file) && buffer_append(&list->names, name, strlen(name) + 1);
}

// Games, logs and weights often lie beside the chunks. The usual names pass at once, and others by their first bytes.
static bool is_chunk(const ChunkList *list, const char *name) {
    static const char *const others[] = {".sgf", ".sgf.gz", ".debug.gz", ".tar.gz", ".tgz", ".tmp", ".part"};
    for (size_t i = 0; i < LENGTH(others); i++)
        if (path_ends_with(name, others[i]))
            return false;
    const char *const dot = strrchr(name, '.');
    if (dot && dot[1] && (path_ends_with(name, ".gz") || !dot[1 + strspn(dot + 1, "0123456789")]))
        return true;
    char *const path = path_join(list->root, name);
    struct stat status;
    FILE *const file = path && stat(path, &status) == 0 && S_ISREG(status.st_mode) ? fopen(path, "rbe") : NULL;
    free(path);
    char start[96] = {0};
    if (file) {
        start[fread(start, 1, sizeof start - 1, file)] = '\0';
        fclose(file);
    }
    return memcmp(start, "\x1f\x8b", 2) == 0 || memcmp(start, "\1\0\0\0", 4) == 0 ||
           strspn(start, "0123456789abcdefABCDEF") == 91;
}

static bool add_if_chunk(void *context, const char *name, bool folder) {
    ChunkList *const list = context;
    if (strchr(name, '/'))
        list->folder_time = 0; // the root's time says nothing of the folders in it
    return folder || !is_chunk(list, name) || add_file(list, name);
}

// Takes over `root`. The list must be empty.
static bool set_root(ChunkList *list, char *root, Error *error) {
    free(list->root);
    list->root = root;
    list->folder_time = 0;
    return root || fail_memory(error);
}

static bool find_in_folder(ChunkList *list, char *root, const char *prefix, Error *error) {
    if (!set_root(list, root, error))
        return false;
    // Times are coarse: a folder that changed just now may change again and keep its time. A folder walk leaves no
    // trace of an empty sub-folder, which the link count shows.
    struct stat status;
    if (stat(root, &status) != 0 || !S_ISDIR(status.st_mode))
        return true;
    if (status.st_mtime + 2 < time(NULL) && (*prefix || status.st_nlink == 2))
        list->folder_time = change_time(&status);
    return folder_walk(&(FolderWalk){root, prefix, !*prefix, add_if_chunk, list}, error);
}

// Names count from the folder before the first wildcard. As with a prefix, the pattern need not reach a name's end.
static bool find_by_glob(ChunkList *list, const char *pattern, Error *error) {
    const char *const slash = memrchr(pattern, '/', strcspn(pattern, "*?[{"));
    const size_t skipped = slash ? (size_t)(slash + 1 - pattern) : 0;
    if (!set_root(list, slash ? strndup(pattern, skipped) : strdup("."), error))
        return false;
    bool ok = true;
    static const char *const endings[] = {"", "*", "/*"};
    for (size_t i = 0; ok && !list->count && i < LENGTH(endings); i++) {
        char whole[PATH_MAX + 2];
        snprintf(whole, sizeof whole, "%s%s", pattern, endings[i]);
        glob_t found;
        if (glob(whole, GLOB_NOSORT | GLOB_BRACE | GLOB_MARK, NULL, &found) == 0)
            for (size_t k = 0; ok && k < found.gl_pathc; k++)
                ok = add_if_chunk(list, found.gl_pathv[k] + skipped, path_ends_with(found.gl_pathv[k], "/"));
        globfree(&found);
    }
    return ok || fail_memory(error);
}

static bool find_as_written(ChunkList *list, const char *pattern, Error *error) {
    const bool folder = path_is_folder(pattern);
    if (path_exists(pattern) && !folder)
        return set_root(list, path_folder(pattern), error) &&
               (add_file(list, path_name(pattern)) || fail_memory(error));
    if (folder && !find_in_folder(list, strdup(pattern), "", error))
        return false;
    if (!list->count && *path_name(pattern) && !find_in_folder(list, path_folder(pattern), path_name(pattern), error))
        return false;
    return list->count || !strpbrk(pattern, "*?[{") || find_by_glob(list, pattern, error);
}

typedef struct {
    const char *wanted;
    char nearest[NAME_MAX + 1];
    char some[400];
    size_t count;
} Nearby;

static bool note_nearby(void *context, const char *name, bool folder) {
    Nearby *const nearby = context;
    const char *const pair[] = {nearby->nearest, name};
    if (!nearby->count || nearest_name(nearby->wanted, pair, 2) == name)
        snprintf(nearby->nearest, sizeof nearby->nearest, "%s", name);
    const size_t used = strlen(nearby->some);
    if (nearby->count++ < 6)
        snprintf(nearby->some + used, sizeof nearby->some - used, "%s%s%s", used ? ", " : "", name, folder ? "/" : "");
    return true;
}

static bool fail_nothing_found(const char *pattern, Error *error) {
    char folder[PATH_MAX];
    snprintf(folder, sizeof folder, "%s", pattern);
    Nearby nearby = {.wanted = pattern};
    for (char *slash; !path_is_folder(folder) && (slash = strrchr(folder, '/')) && folder[1];) {
        nearby.wanted = pattern + (slash + 1 - folder);
        slash[slash == folder] = '\0';
    }
    const char *const above = path_is_folder(folder) ? folder : ".";
    char found[1024] = "nothing";
    if (folder_walk(&(FolderWalk){above, "", false, note_nearby, &nearby}, error) && nearby.count)
        snprintf(found, sizeof found, "%zu names (%s%s), the nearest being `%s`", nearby.count, nearby.some,
                 nearby.count > 6 ? ", ..." : "", nearby.nearest);
    return fail_input(error,
                      "%s: no chunks found; tried it as a file, a folder, a prefix and a glob, with and without .gz. "
                      "%s holds %s. Name what `dump_supervised` wrote, such as `train` for train.0.gz",
                      pattern, above, found);
}

static int compare_hashes(const void *a, const void *b) {
    const uint64_t first = *(const uint64_t *)a;
    const uint64_t second = *(const uint64_t *)b;
    return (first > second) - (first < second);
}

static int compare_names(const void *a, const void *b, void *list) {
    return strverscmp(name_of(list, a), name_of(list, b));
}

static int compare_newest_first(const void *a, const void *b, void *list) {
    const int by_time = compare_hashes(&((const ChunkFile *)b)->changed, &((const ChunkFile *)a)->changed);
    return by_time ? by_time : compare_names(b, a, list);
}

void chunk_list_sort_by_name(ChunkList *list) {
    qsort_r(list->files.data, list->count, sizeof(ChunkFile), compare_names, list);
}

// `gunzip -k` leaves a chunk under two names; the gzipped one stays.
static void sort_and_drop_twins(ChunkList *list) {
    ChunkFile *const files = chunk_list_files(list);
    qsort(files, list->count, sizeof *files, compare_hashes);
    size_t kept = 0;
    for (size_t i = 0; i < list->count; i++) {
        if (!kept || files[i].hash != files[kept - 1].hash)
            files[kept++] = files[i];
        else if (path_ends_with(name_of(list, &files[i]), ".gz"))
            files[kept - 1] = files[i];
    }
    list->count = kept;
}

static void choose_by_time(ChunkList *list, const ChunkQuery *query) {
    ChunkFile *const files = chunk_list_files(list);
    size_t kept = 0;
    for (size_t i = 0; i < list->count; i++) {
        char *const path = chunk_list_path(list, &files[i]);
        files[i].changed = path_time(path);
        free(path);
        if (!query->cutoff || files[i].changed <= query->cutoff)
            files[kept++] = files[i];
    }
    qsort_r(files, kept, sizeof *files, compare_newest_first, list);
    list->count = query->window ? min_size(kept, query->window) : kept;
    list->newest = kept ? files[0].changed : 0;
    list->folder_time = query->cutoff ? 0 : list->folder_time;
    qsort(files, list->count, sizeof *files, compare_hashes);
}

bool chunk_list_find(ChunkList *list, const ChunkQuery *query, Error *error) {
    *list = (ChunkList){0};
    char bare[PATH_MAX];
    snprintf(bare, sizeof bare, "%.*s", (int)length_without_gz(query->pattern), query->pattern);
    if (!find_as_written(list, query->pattern, error) ||
        (!list->count && strcmp(bare, query->pattern) != 0 && !find_as_written(list, bare, error)))
        return false;
    if (list->count)
        sort_and_drop_twins(list);
    if (list->count && (query->window || query->cutoff))
        choose_by_time(list, query);
    return list->count || fail_nothing_found(query->pattern, error);
}

// A hash of each file's path from the real root, sorted. NULL if memory ran out.
static uint64_t *hash_whole_paths(const ChunkList *list) {
    char root[PATH_MAX];
    uint64_t *const hashes = calloc(list->count + 1, sizeof *hashes);
    if (!hashes || !realpath(list->root, root))
        return hashes;
    const uint64_t start = hash_bytes(hash_bytes(0, root, strlen(root)), "/", 1);
    for (size_t i = 0; i < list->count; i++) {
        const char *const name = name_of(list, &chunk_list_files(list)[i]);
        hashes[i] = hash_bytes(start, name, length_without_gz(name));
    }
    qsort(hashes, list->count, sizeof *hashes, compare_hashes);
    return hashes;
}

size_t chunk_list_overlap(const ChunkList *a, const ChunkList *b) {
    uint64_t *const first = hash_whole_paths(a);
    uint64_t *const second = hash_whole_paths(b);
    size_t shared = 0;
    for (size_t i = 0; first && second && i < b->count; i++)
        shared += bsearch(&second[i], first, a->count, sizeof *first, compare_hashes) != NULL;
    free(first);
    free(second);
    return shared;
}
