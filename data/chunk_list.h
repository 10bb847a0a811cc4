// The Leela Zero chunks that a prefix, file, folder or glob names.
#pragma once

#include "base/buffer.h"
#include "base/error.h"

#include <sys/stat.h>

typedef struct {
    uint64_t hash;    // of the name without ".gz": it stays when the folder moves or other chunks arrive
    uint64_t changed; // in nanoseconds; known only with a window or a cutoff
    size_t name;      // offset in `names`
} ChunkFile;

// A zeroed list is empty.
typedef struct {
    char *root;
    Buffer names; // relative to the root
    Buffer files; // ChunkFile, in order of hash
    size_t count;
    uint64_t newest;      // of `changed`
    uint64_t folder_time; // while the root keeps this time no chunk has come or gone; 0 if that cannot be told
} ChunkList;

typedef struct {
    const char *pattern;
    size_t window;   // keep this many of the newest; 0 keeps all
    uint64_t cutoff; // leave out chunks changed after this time, unless it is 0
} ChunkQuery;

// Finding nothing is an error that says what was tried and what is nearby. Free the list also after a failure.
bool chunk_list_find(ChunkList *list, const ChunkQuery *query, Error *error);
void chunk_list_free(ChunkList *list);
// True only if finding it again is sure to give the same chunks.
bool chunk_list_is_current(const ChunkList *list);
// In the order that people expect: 2 before 10.
void chunk_list_sort_by_name(ChunkList *list);
// The number of files that both name.
size_t chunk_list_overlap(const ChunkList *a, const ChunkList *b);

static inline ChunkFile *chunk_list_files(const ChunkList *list) {
    return list->files.data;
}

// The caller frees it. NULL if memory ran out.
char *chunk_list_path(const ChunkList *list, const ChunkFile *file);
uint64_t change_time(const struct stat *status);
