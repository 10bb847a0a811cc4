// An LMDB database, open for reading. LMDB's map serves only to find values, and its pages are dropped as a walk goes
// on; values come by pread. So a database of any size adds next to nothing to the process's memory.
#pragma once

#include "base/file.h"

#include <lmdb.h>
#include <pthread.h>
#include <sys/stat.h>

#define LMDB_DATA_FILE "data.mdb"
#define LMDB_LOCK_FILE "lock.mdb"

// One transaction lasts as long as the file is open, which keeps a writer from using its pages again.
typedef struct LmdbFile {
    PathText path;
    struct stat identity;  // of the data file
    struct LmdbFile *next; // of those that are open
    size_t users;
    bool locked; // writers know of this reader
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
typedef bool LmdbVisitor(void *context, const LmdbEntry *entry); // false if memory ran out

typedef struct {
    const void *first_key; // NULL starts at the first record
    size_t key_size;
    uint64_t count;
    LmdbVisitor *visit;
    void *context;
} LmdbWalk;

// What LMDB must open for `path`: the folder, also if `path` is the data.mdb in it, or else a database of one file.
PathText lmdb_place(const char *path);

// NULL on failure. A database that is open already is shared: opening it again would undo its locks.
LmdbFile *lmdb_file_open(const char *path, Error *error);
// Accepts NULL.
void lmdb_file_close(LmdbFile *file);
// Call after reading a value. Without locks, it fails once a writer may have used the value's pages again. The message
// names no file. Thread-safe.
bool lmdb_file_is_intact(LmdbFile *file, Error *error);
// Visits exactly `count` records in key order. A cut or damaged file gives an error, not a crash. Thread-safe.
bool lmdb_file_walk(LmdbFile *file, const LmdbWalk *walk, Error *error);
// Drops the pages that the last walks left mapped. Thread-safe.
void lmdb_file_rest(LmdbFile *file);
