// Finds the chunks that two lists share. A copy is known by its size and its last bytes, which in a gzip file hold the
// checksum of all the rest. Only files whose size occurs in both lists are read.
#include "base/key_table.h"
#include "base/random.h"
#include "data/sources/chunk_list.h"

#include <fcntl.h>
#include <unistd.h>

enum { TAIL_BYTES = 4096 };

static bool has_key(const KeyTable *table, uint64_t key) {
    return key_table_find(table, key) != KEY_ABSENT;
}

// 0 if the file is empty or cannot be read.
static uint64_t content_key(const ChunkList *list, const ChunkFile *file) {
    const int descriptor = file->size ? open(chunk_list_path(list, file).text, O_RDONLY | O_CLOEXEC) : -1;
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
    const char *const root = realpath(list->root.text, real) ? real : list->root.text;
    return hash_bytes(hash_bytes(0, root, strlen(root)), "/", 1);
}

static uint64_t path_key(uint64_t root, const ChunkList *list, const ChunkFile *file) {
    const char *const name = chunk_list_name(list, file);
    return hash_bytes(root, name, length_without_gz(name));
}

static bool add_sizes(KeyTable *sizes, const ChunkList *list) {
    for (size_t i = 0; i < list->count; i++)
        if (key_table_add(sizes, chunk_list_files(list)[i].size) == KEY_ABSENT)
            return false;
    return true;
}

// Adds the keys of all paths, and of the content of files that have one of `sizes`.
static bool add_identities(KeyTable *keys, const ChunkList *list, const KeyTable *sizes) {
    const uint64_t root = root_key(list);
    for (size_t i = 0; i < list->count; i++) {
        const ChunkFile *const file = &chunk_list_files(list)[i];
        const uint64_t content = has_key(sizes, file->size) ? content_key(list, file) : 0;
        if (key_table_add(keys, path_key(root, list, file)) == KEY_ABSENT ||
            (content && key_table_add(keys, content) == KEY_ABSENT))
            return false;
    }
    return true;
}

bool chunk_list_subtract(ChunkList *list, ChunkList *others) {
    chunk_list_measure(list);
    chunk_list_measure(others);
    KeyTable own_sizes = {0}, other_sizes = {0}, taken = {0};
    const bool ok =
        add_sizes(&own_sizes, list) && add_sizes(&other_sizes, others) && add_identities(&taken, others, &own_sizes);
    ChunkFile *const files = chunk_list_files(list);
    const uint64_t root = root_key(list);
    size_t kept = 0;
    for (size_t i = 0; ok && i < list->count; i++)
        if (!has_key(&taken, path_key(root, list, &files[i])) &&
            !(has_key(&other_sizes, files[i].size) && has_key(&taken, content_key(list, &files[i]))))
            files[kept++] = files[i];
    list->count = ok ? kept : list->count;
    key_table_free(&own_sizes);
    key_table_free(&other_sizes);
    key_table_free(&taken);
    return ok;
}
