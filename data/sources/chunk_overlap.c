// A copy is known by its size and its last bytes, which in a gzip file hold the checksum of all the rest. Only files
// whose size occurs in both lists are read.
#include "data/sources/chunk_overlap.h"

#include "base/random.h"

#include <fcntl.h>
#include <limits.h>
#include <unistd.h>

enum { TAIL_BYTES = 4096 };

// Sorted keys.
typedef struct {
    uint64_t *keys;
    size_t count;
} KeySet;

static bool has_key(KeySet set, uint64_t key) {
    return bsearch(&key, set.keys, set.count, sizeof key, compare_hashes) != NULL;
}

static void sort_keys(KeySet set) {
    qsort(set.keys, set.count, sizeof *set.keys, compare_hashes);
}

// 0 if the file is empty or cannot be read.
static uint64_t content_key(const ChunkList *list, const ChunkFile *file) {
    char *const path = chunk_list_path(list, file);
    const int descriptor = path && file->size ? open(path, O_RDONLY | O_CLOEXEC) : -1;
    free(path);
    if (descriptor < 0)
        return 0;
    char tail[TAIL_BYTES];
    const size_t size = min_size(file->size, sizeof tail);
    const bool whole = pread(descriptor, tail, size, (off_t)(file->size - size)) == (ssize_t)size;
    close(descriptor);
    return whole ? random_bits(hash_bytes(0, tail, size), file->size) | 1 : 0;
}

static uint64_t root_key(const ChunkList *list) {
    char real[PATH_MAX];
    const char *const root = realpath(list->root, real) ? real : list->root;
    return hash_bytes(hash_bytes(0, root, strlen(root)), "/", 1);
}

static uint64_t path_key(uint64_t root, const ChunkList *list, const ChunkFile *file) {
    const char *const name = chunk_list_name(list, file);
    return hash_bytes(root, name, length_without_gz(name));
}

static KeySet sizes_of(const ChunkList *list) {
    const KeySet sizes = {calloc(list->count + 1, sizeof *sizes.keys), list->count};
    for (size_t i = 0; sizes.keys && i < list->count; i++)
        sizes.keys[i] = chunk_list_files(list)[i].size;
    if (sizes.keys)
        sort_keys(sizes);
    return sizes;
}

// The keys of all paths, and of the content of files that have one of `sizes`.
static KeySet identities_of(const ChunkList *list, KeySet sizes) {
    KeySet set = {calloc(2 * list->count + 1, sizeof *set.keys), 0};
    if (!set.keys)
        return set;
    const uint64_t root = root_key(list);
    for (size_t i = 0; i < list->count; i++) {
        const ChunkFile *const file = &chunk_list_files(list)[i];
        const uint64_t content = has_key(sizes, file->size) ? content_key(list, file) : 0;
        set.keys[set.count++] = path_key(root, list, file);
        if (content)
            set.keys[set.count++] = content;
    }
    sort_keys(set);
    return set;
}

bool chunk_list_subtract(ChunkList *list, ChunkList *others) {
    chunk_list_measure(list);
    chunk_list_measure(others);
    const KeySet own_sizes = sizes_of(list), other_sizes = sizes_of(others);
    const KeySet taken = own_sizes.keys && other_sizes.keys ? identities_of(others, own_sizes) : (KeySet){0};
    ChunkFile *const files = chunk_list_files(list);
    const uint64_t root = root_key(list);
    size_t kept = 0;
    for (size_t i = 0; taken.keys && i < list->count; i++)
        if (!has_key(taken, path_key(root, list, &files[i])) &&
            !(has_key(other_sizes, files[i].size) && has_key(taken, content_key(list, &files[i]))))
            files[kept++] = files[i];
    const bool ok = taken.keys != NULL;
    list->count = ok ? kept : list->count;
    free(own_sizes.keys);
    free(other_sizes.keys);
    free(taken.keys);
    return ok;
}
