// A new LMDB database, which appears under its name only once all of it is on the disk.
#pragma once

#include "base/error.h"

#include <lmdb.h>

typedef struct {
    char *path, *temporary; // folders; `path` is resolved
    bool inside;            // the folder was there already, and holds the temporary one
    MDB_env *environment;
    MDB_txn *transaction;
    MDB_dbi database;
    size_t bytes, uncommitted_bytes;
} LmdbWriter;

// Refuses a path that exists, unless it is an empty folder.
bool lmdb_writer_check(const char *path, Error *error);
// Checks the path too. Call lmdb_writer_close whatever happens.
bool lmdb_writer_open(LmdbWriter *writer, const char *path, Error *error);
// Keys must ascend.
bool lmdb_writer_put(LmdbWriter *writer, const char *key, const void *value, size_t size, Error *error);
// A file beside data.mdb.
bool lmdb_writer_add_file(LmdbWriter *writer, const char *name, const void *data, size_t size, Error *error);
// Puts the records on the disk; after that only the renames of lmdb_writer_publish can fail.
bool lmdb_writer_flush(LmdbWriter *writer, Error *error);
bool lmdb_writer_publish(LmdbWriter *writer, Error *error);
// Removes whatever was not published. Harmless on a zeroed writer.
void lmdb_writer_close(LmdbWriter *writer);
