// The Leela Zero chunks that a prefix, file, folder or glob names.
#pragma once

#include "base/bytes.h"
#include "base/file.h"

#include <sys/stat.h>

typedef struct {
    uint64_t hash;    // of the name without ".gz": it stays when the folder moves or other chunks arrive
    uint64_t changed; // in nanoseconds; known, like the size, once the list is measured
    uint64_t size;    // 0 if the file is missing
    size_t name;      // offset in `names`
} ChunkFile;

// A zeroed list is empty.
typedef struct {
    PathText root;
    Bytes names; // relative to the root
    Bytes files; // ChunkFile, in order of hash
    size_t count;
    size_t others;  // files that were passed over, as they are no chunks
    PathText other; // the path of one of them, or ""
    bool measured;
    uint64_t newest;      // of `changed`
    uint64_t folder_time; // while the root keeps this time no chunk has come or gone; 0 if that cannot be told
} ChunkList;

// Finding nothing is an error that says what was tried and what is nearby. Free the list also after a failure.
bool chunk_list_find(ChunkList *list, const char *pattern, Error *error);
void chunk_list_free(ChunkList *list);
// True only if finding it again is sure to give the same chunks.
bool chunk_list_is_current(const ChunkList *list);
// In the order that people expect: 2 before 10.
void chunk_list_sort_by_name(ChunkList *list);
// Notes each file's time and size, unless that is done.
void chunk_list_measure(ChunkList *list);
// Of one file, without measuring the whole list.
uint64_t chunk_list_size(const ChunkList *list, const ChunkFile *file);
// Leaves out chunks changed after `cutoff`, and then all but the newest `window`. For each, 0 keeps all.
void chunk_list_choose(ChunkList *list, size_t window, uint64_t cutoff);
// Removes from `list` the chunks that `others` has too: the same file by any path, its twin with or without ".gz", or a
// copy. Measures both lists. False if memory ran out.
bool chunk_list_subtract(ChunkList *list, ChunkList *others);
// False if memory ran out. Free the copy also then.
bool chunk_list_copy(ChunkList *copy, const ChunkList *list);
// A collective: rank 0 gives its list, measured or else zeroed, and the others get it in their zeroed one, with the
// root that their own pattern has. False if memory ran out.
bool chunk_list_share(ChunkList *list, const char *pattern, void (*broadcast)(void *bytes, size_t size));

static inline ChunkFile *chunk_list_files(const ChunkList *list) {
    return list->files.data;
}

static inline const char *chunk_list_name(const ChunkList *list, const ChunkFile *file) {
    return (const char *)list->names.data + file->name;
}

static inline PathText chunk_list_path(const ChunkList *list, const ChunkFile *file) {
    return path_below(list->root.text, chunk_list_name(list, file));
}

uint64_t change_time(const struct stat *status);
size_t length_without_gz(const char *name);
// FNV-1a, going on from `hash`.
uint64_t hash_bytes(uint64_t hash, const char *bytes, size_t size);
// For qsort and bsearch, of anything that starts with a uint64_t.
int compare_hashes(const void *a, const void *b);
