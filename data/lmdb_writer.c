#include "data/lmdb_writer.h"

#include "base/file.h"
#include "data/folder_walk.h"

#include <errno.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

enum { COMMIT_BYTES = 16 << 20 }; // LMDB holds a transaction's pages in memory

static bool check(const LmdbWriter *writer, int code, Error *error) {
    if (code > 0)
        return fail_file(error, writer->path, "write the database", code);
    return !code || fail_machine(error, "%s: cannot write the database: %s", writer->path, mdb_strerror(code));
}

static bool note_name(void *context, const char *name, bool folder) {
    (void)name;
    (void)folder;
    *(bool *)context = true;
    return true;
}

static bool check_is_free(const char *path, Error *error) {
    bool taken = path_exists(path) && !path_is_folder(path);
    if (path_is_folder(path) && !folder_walk(&(FolderWalk){path, "", false, note_name, &taken}, error))
        return false;
    return !taken || fail_input(error, "%s: exists already; remove it, or choose another name", path);
}

static bool make_temporary(LmdbWriter *writer, Error *error) {
    char *const parent = path_folder(writer->path);
    char *temporary = NULL;
    if (!parent || asprintf(&temporary, "%s/.%s.%d.tmp", parent, path_name(writer->path), (int)getpid()) < 0) {
        free(parent);
        return fail_memory(error);
    }
    writer->temporary = temporary;
    const bool ok =
        folder_make(parent, error) && (mkdir(temporary, 0777) == 0 || fail_file(error, writer->path, "create", errno));
    free(parent);
    return ok;
}

bool lmdb_writer_open(LmdbWriter *writer, const char *path, Error *error) {
    *writer = (LmdbWriter){.path = path_absolute(path)};
    if (!writer->path)
        return fail_memory(error);
    for (size_t length = strlen(writer->path); length > 1 && writer->path[length - 1] == '/';)
        writer->path[--length] = '\0';
    return check_is_free(writer->path, error) && make_temporary(writer, error) &&
           check(writer, mdb_env_create(&writer->environment), error) &&
           check(writer, mdb_env_open(writer->environment, writer->temporary, MDB_NOSYNC | MDB_NOLOCK, 0666), error);
}

static bool commit(LmdbWriter *writer, Error *error) {
    const int code = writer->transaction ? mdb_txn_commit(writer->transaction) : 0;
    writer->transaction = NULL;
    writer->uncommitted_bytes = 0;
    return check(writer, code, error);
}

// The map can grow only between transactions. A value just over a page's share takes up to about twice its size.
static bool begin(LmdbWriter *writer, size_t first_bytes, Error *error) {
    const size_t map_bytes = round_up(3 * (writer->bytes + first_bytes + COMMIT_BYTES), COMMIT_BYTES);
    return check(writer, mdb_env_set_mapsize(writer->environment, map_bytes), error) &&
           check(writer, mdb_txn_begin(writer->environment, NULL, 0, &writer->transaction), error) &&
           check(writer, mdb_dbi_open(writer->transaction, NULL, 0, &writer->database), error);
}

bool lmdb_writer_put(LmdbWriter *writer, const char *key, const void *value, size_t size, Error *error) {
    enum { NODE_BYTES = 32 };
    MDB_val key_bytes = {strlen(key), (void *)key};
    const size_t bytes = key_bytes.mv_size + size + NODE_BYTES;
    if ((writer->uncommitted_bytes + bytes > COMMIT_BYTES && !commit(writer, error)) ||
        (!writer->transaction && !begin(writer, bytes, error)))
        return false;
    writer->bytes += bytes;
    writer->uncommitted_bytes += bytes;
    MDB_val value_bytes = {size, (void *)value};
    return check(writer, mdb_put(writer->transaction, writer->database, &key_bytes, &value_bytes, MDB_APPEND), error);
}

bool lmdb_writer_add_file(LmdbWriter *writer, const char *name, const char *text, Error *error) {
    char *const path = path_join(writer->temporary, name);
    const bool ok = path ? file_write(path, text, strlen(text), error) : fail_memory(error);
    free(path);
    return ok;
}

bool lmdb_writer_flush(LmdbWriter *writer, Error *error) {
    return commit(writer, error) && check(writer, mdb_env_sync(writer->environment, 1), error) &&
           folder_sync(writer->temporary, error);
}

bool lmdb_writer_publish(LmdbWriter *writer, Error *error) {
    if (rename(writer->temporary, writer->path) != 0)
        return fail_file(error, writer->path, "create", errno);
    char *const parent = path_folder(writer->path);
    const bool ok = parent ? folder_sync(parent, error) : fail_memory(error);
    free(parent);
    return ok;
}

void lmdb_writer_close(LmdbWriter *writer) {
    static const char *const names[] = {"data.mdb", PACKED_CLASSES_FILE, PACKED_BGR_FILE};
    if (writer->transaction)
        mdb_txn_abort(writer->transaction);
    if (writer->environment)
        mdb_env_close(writer->environment);
    for (size_t i = 0; writer->temporary && i < LENGTH(names); i++) {
        char *const path = path_join(writer->temporary, names[i]);
        if (path)
            unlink(path);
        free(path);
    }
    if (writer->temporary)
        rmdir(writer->temporary);
    free(writer->temporary);
    free(writer->path);
    *writer = (LmdbWriter){0};
}
