#include "data/sources/chunk_list.h"

#include "base/file_kind.h"
#include "base/folder_walk.h"
#include "base/random.h"
#include "config/close_name.h"

#include <ctype.h>
#include <glob.h>
#include <time.h>

enum { FAMILIES = 256, PROVEN_MEMBERS = 16 };

static const uint64_t SECOND = 1000000000;

uint64_t change_time(const struct stat *status) {
    return (uint64_t)status->st_mtim.tv_sec * SECOND + (uint64_t)status->st_mtim.tv_nsec;
}

void chunk_list_free(ChunkList *list) {
    bytes_free(&list->names);
    bytes_free(&list->files);
    *list = (ChunkList){0};
}

bool chunk_list_is_current(const ChunkList *list) {
    struct stat status;
    return list->folder_time && stat(list->root.text, &status) == 0 && list->folder_time == change_time(&status);
}

size_t length_without_gz(const char *name) {
    return strlen(name) - (path_ends_with(name, ".gz") ? 3 : 0);
}

uint64_t hash_bytes(uint64_t hash, const char *bytes, size_t size) {
    for (size_t i = 0; i < size; i++)
        hash = (hash ^ (uint8_t)bytes[i]) * 0x100000001b3ULL;
    return hash;
}

static bool add_file(ChunkList *list, const char *name) {
    const ChunkFile file = {.hash = random_bits(hash_bytes(0, name, length_without_gz(name)), 0),
                            .name = list->names.size};
    list->count++;
    return bytes_append(&list->files, &file, sizeof file) && bytes_append(&list->names, name, strlen(name) + 1);
}

// Games, logs and weights often lie beside the chunks. Usual chunk names pass; others are told by their first bytes.
static bool may_be_chunk(const ChunkList *list, const char *name) {
    static const char *const others[] = {".sgf", ".sgf.gz", ".debug.gz", ".tar.gz", ".tgz", ".tmp", ".part"};
    if (path_ends_with_any(name, others, LENGTH(others)) || strstr(path_name(name), ".debug.txt."))
        return false;
    const char *const dot = strrchr(name, '.');
    return (dot && dot[1] && (path_ends_with(name, ".gz") || !dot[1 + strspn(dot + 1, "0123456789")])) ||
           file_type_in(file_type(path_below(list->root.text, name).text), KINDS(KIND_LEELA_CHUNK) | KINDS_GZIPPED);
}

static void pass_over(ChunkList *list, const char *name) {
    list->others++;
    if (!*list->other.text)
        list->other = path_below(list->root.text, name);
}

static bool add_if_chunk(void *context, const char *name, bool folder) {
    ChunkList *const list = context;
    if (strchr(name, '/'))
        list->folder_time = 0; // the root's time says nothing of the folders in it
    if (folder || may_be_chunk(list, name))
        return folder || add_file(list, name);
    pass_over(list, name);
    return true;
}

// Names are of one family if they differ only in words that hold a digit, as 3f9a.txt.0.gz and c41d.txt.1.gz do.
static uint64_t family_of(const char *name) {
    uint64_t family = 1;
    while (*name) {
        size_t length = 0;
        bool numbered = false;
        for (; isalnum((unsigned char)name[length]); length++)
            numbered |= isdigit((unsigned char)name[length]) != 0;
        family = numbered ? hash_bytes(family, "0", 1) : hash_bytes(family, name, max_size(length, 1));
        name += max_size(length, 1);
    }
    return family;
}

// Drops files that are clearly of another kind; a damaged chunk stays, to be reported. Opening every file would slow
// the start, so a family whose first members are all chunks is taken on trust.
static void drop_other_kinds(ChunkList *list) {
    const uint64_t unclear = KINDS(KIND_UNKNOWN) | KINDS(KIND_EMPTY) | KINDS(KIND_TEXT) | KINDS_GZIPPED;
    struct {
        uint64_t family;
        size_t members;
        bool mixed;
    } families[FAMILIES] = {0};
    ChunkFile *const files = chunk_list_files(list);
    size_t kept = 0;
    for (size_t i = 0; i < list->count; i++) {
        const char *const name = chunk_list_name(list, &files[i]);
        const uint64_t family = family_of(name);
        const size_t at = random_bits(family, 0) % FAMILIES;
        if (!families[at].members)
            families[at].family = family;
        const bool own = families[at].family == family;
        const bool trusted = own && families[at].members++ >= PROVEN_MEMBERS && !families[at].mixed;
        if (trusted ||
            file_type_in(file_type(path_below(list->root.text, name).text), KINDS(KIND_LEELA_CHUNK) | unclear)) {
            files[kept++] = files[i];
        } else {
            families[at].mixed |= own;
            pass_over(list, name);
        }
    }
    list->count = kept;
}

// The list must have no chunks.
static void set_root(ChunkList *list, const char *root, size_t length) {
    snprintf(list->root.text, sizeof list->root.text, "%.*s", (int)min_size(length, PATH_MAX), root);
    list->others = list->folder_time = 0;
}

static bool find_in_folder(ChunkList *list, const char *root, const char *prefix, Error *error) {
    set_root(list, root, SIZE_MAX);
    // The folder's mtime shows changes only if it is over 2 s old, as mtimes are coarse, and if there is no sub-folder
    // (st_nlink is 2), since files that arrive in one leave it alone.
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
    set_root(list, slash ? pattern : ".", slash ? skipped : 1);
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
    if (path_exists(pattern) && !folder) {
        set_root(list, path_above(pattern).text, SIZE_MAX);
        return add_file(list, path_name(pattern)) || fail_memory(error);
    }
    if (folder && !find_in_folder(list, pattern, "", error))
        return false;
    if (!list->count && *path_name(pattern) &&
        !find_in_folder(list, path_above(pattern).text, path_name(pattern), error))
        return false;
    return list->count || !strpbrk(pattern, "*?[{") || find_by_glob(list, pattern, error);
}

typedef struct {
    char wanted[NAME_MAX + 1]; // the first name in the pattern that is not there
    char nearest[NAME_MAX + 1];
    char some[400];
    size_t count;
} Nearby;

static bool note_nearby(void *context, const char *name, bool folder) {
    Nearby *const nearby = context;
    char stem[NAME_MAX + 1];
    snprintf(stem, sizeof stem, "%.*s", (int)strcspn(name, strchr(nearby->wanted, '.') ? "" : "."), name);
    const char *const pair[] = {nearby->nearest[0] ? nearby->nearest : stem, stem};
    if (strcmp(stem, nearby->wanted) != 0 && close_name(nearby->wanted, pair, 2) == stem)
        memcpy(nearby->nearest, stem, sizeof stem);
    const size_t used = strlen(nearby->some);
    if (nearby->count++ < 6)
        snprintf(nearby->some + used, sizeof nearby->some - used, "%s%s%s", used ? ", " : "", name, folder ? "/" : "");
    return true;
}

static bool fail_nothing_found(const char *pattern, Error *error) {
    char folder[PATH_MAX];
    snprintf(folder, sizeof folder, "%s", pattern);
    const char *missing = pattern;
    for (char *slash; !path_is_folder(folder) && (slash = strrchr(folder, '/')) && folder[1];) {
        missing = pattern + (slash + 1 - folder);
        slash[slash == folder] = '\0';
    }
    Nearby nearby = {0};
    snprintf(nearby.wanted, sizeof nearby.wanted, "%.*s", (int)strcspn(missing, "/"), missing);
    const char *const above = path_is_folder(folder) ? folder : ".";
    char found[1024] = "nothing";
    if (folder_walk(&(FolderWalk){above, "", false, note_nearby, &nearby}, error) && nearby.count)
        snprintf(found, sizeof found, "%zu names (%s%s)%s%s%s", nearby.count, nearby.some,
                 nearby.count > 6 ? ", ..." : "", nearby.nearest[0] ? ", the nearest being `" : "", nearby.nearest,
                 nearby.nearest[0] ? "`" : "");
    return fail_input(error,
                      "%s: no chunks found; tried it as a file, a folder, a prefix and a glob, with and without .gz. "
                      "%s holds %s. Name what `dump_supervised` wrote, such as `train` for train.0.gz",
                      pattern, above, found);
}

int compare_hashes(const void *a, const void *b) {
    const uint64_t first = *(const uint64_t *)a;
    const uint64_t second = *(const uint64_t *)b;
    return (first > second) - (first < second);
}

static int compare_names(const void *a, const void *b, void *list) {
    return strverscmp(chunk_list_name(list, a), chunk_list_name(list, b));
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
        else if (path_ends_with(chunk_list_name(list, &files[i]), ".gz"))
            files[kept - 1] = files[i];
    }
    list->count = kept;
}

void chunk_list_measure(ChunkList *list) {
    for (size_t i = 0; !list->measured && i < list->count; i++) {
        ChunkFile *const file = &chunk_list_files(list)[i];
        struct stat status;
        if (stat(chunk_list_path(list, file).text, &status) == 0) {
            file->changed = change_time(&status);
            file->size = (uint64_t)status.st_size;
        }
    }
    list->measured = true;
}

uint64_t chunk_list_size(const ChunkList *list, const ChunkFile *file) {
    if (list->measured)
        return file->size;
    struct stat status;
    return stat(chunk_list_path(list, file).text, &status) == 0 ? (uint64_t)status.st_size : 0;
}

void chunk_list_choose(ChunkList *list, size_t window, uint64_t cutoff) {
    if (!window && !cutoff)
        return;
    chunk_list_measure(list);
    ChunkFile *const files = chunk_list_files(list);
    size_t kept = 0;
    for (size_t i = 0; i < list->count; i++)
        if (!cutoff || files[i].changed <= cutoff)
            files[kept++] = files[i];
    qsort_r(files, kept, sizeof *files, compare_newest_first, list);
    list->count = window ? min_size(kept, window) : kept;
    list->newest = kept ? files[0].changed : 0;
    qsort(files, list->count, sizeof *files, compare_hashes);
}

// If the pattern names a file of another kind, the message gives that kind in place of the names nearby.
static bool fail_no_chunks(const ChunkList *list, const char *pattern, Error *error) {
    const bool database = file_type_in(file_type(pattern), KINDS(KIND_LMDB) | KINDS(KIND_LEVELDB));
    if (!database && !*list->other.text)
        return fail_nothing_found(pattern, error);
    const char *const other = database ? pattern : list->other.text;
    const FileType type = file_type(other);
    if (type.kind == KIND_LEELA_CHUNK || type.kind == KIND_EMPTY) // passed over for its name
        return fail_nothing_found(pattern, error);
    file_type_error(error, type, "a Leela Zero chunk", "name what leelaz's `dump_supervised` wrote");
    if (database || (path_exists(pattern) && !path_is_folder(pattern)))
        return fail_within(error, "%s", pattern);
    return fail_within(error, "%s: no chunks found, only other files such as %s", pattern, other);
}

bool chunk_list_find(ChunkList *list, const char *pattern, Error *error) {
    *list = (ChunkList){0};
    char bare[PATH_MAX];
    snprintf(bare, sizeof bare, "%.*s", (int)length_without_gz(pattern), pattern);
    if (!find_as_written(list, pattern, error) ||
        (!list->count && strcmp(bare, pattern) != 0 && !find_as_written(list, bare, error)))
        return false;
    if (list->count)
        sort_and_drop_twins(list);
    drop_other_kinds(list);
    return list->count || fail_no_chunks(list, pattern, error);
}

bool chunk_list_copy(ChunkList *copy, const ChunkList *list) {
    *copy = *list;
    copy->names = copy->files = (Bytes){0};
    return bytes_append(&copy->names, list->names.data, list->names.size) &&
           bytes_append(&copy->files, list->files.data, list->count * sizeof(ChunkFile));
}

bool chunk_list_share(ChunkList *list, const char *pattern, void (*broadcast)(void *bytes, size_t size)) {
    const bool prefix = strncmp(pattern, list->root.text, strlen(list->root.text)) == 0; // else the root is "."
    struct {
        size_t count, name_bytes;
        size_t past_root; // bytes of the pattern
    } head = {list->count, list->names.size, prefix ? strlen(pattern) - strlen(list->root.text) : SIZE_MAX};
    broadcast(&head, sizeof head);
    if (!head.count)
        return true;
    const bool in_pattern = head.past_root < strlen(pattern);
    if (!*list->root.text)
        set_root(list, in_pattern ? pattern : ".", in_pattern ? strlen(pattern) - head.past_root : 1);
    if (!bytes_resize(&list->files, head.count * sizeof(ChunkFile)) || !bytes_resize(&list->names, head.name_bytes))
        return false;
    broadcast(list->files.data, list->files.size);
    broadcast(list->names.data, list->names.size);
    list->count = head.count;
    list->measured = true;
    return true;
}
