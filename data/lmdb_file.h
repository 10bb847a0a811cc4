// An LMDB database, open for reading. LMDB's map serves only to find values, and its pages are dropped as a walk goes
// on; values come by pread. So a database of any size adds next to nothing to the process's memory.
#pragma once

#include "base/common.h"
#include "base/error.h"

#include <lmdb.h>
#include <pthread.h>

typedef struct {
    const char *path;
    MDB_env *environment;
    MDB_txn *transaction;
    MDB_cursor *cursor;
    pthread_mutex_t lock; // of the cursor
    int descriptor;
    uint64_t records, file_bytes;
    uint8_t *map; // NULL until a walk has found it
    size_t map_bytes, page_bytes;
    size_t touched; // steps since the map's pages were dropped
    bool large_values;
} LmdbFile;

// The key is valid only during the visit.
typedef struct {
    const void *key;
    size_t key_size;
    uint64_t offset; // of the value in the file
    size_t size;
} LmdbEntry;

typedef struct {
    const void *first_key; // NULL starts at the first record
    size_t key_size;
    uint64_t count;
    bool (*visit)(void *context, const LmdbEntry *entry); // false if memory ran out
    void *context;
} LmdbWalk;

// `path` is the folder or its data.mdb, and must outlive the file. Close it also after a failure.
bool lmdb_file_open(LmdbFile *file, const char *path, Error *error);
void lmdb_file_close(LmdbFile *file);
// Visits exactly `count` records in key order. A cut or damaged file gives an error, not a crash. Thread-safe.
bool lmdb_file_walk(LmdbFile *file, const LmdbWalk *walk, Error *error);
// Drops the pages that the last walks left mapped. Thread-safe.
void lmdb_file_rest(LmdbFile *file);
