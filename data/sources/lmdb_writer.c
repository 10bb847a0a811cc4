#include "data/sources/lmdb_writer.h"

#include "base/file.h"
#include "base/folder_walk.h"
#include "data/sources/lmdb_file.h"

#include <dirent.h>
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

// The root of a new disk counts as empty.
static bool note_name(void *context, const char *name, bool folder) {
    *(bool *)context |= !folder || strcmp(name, "lost+found") != 0;
    return true;
}

bool lmdb_writer_check(const char *path, Error *error) {
    struct stat status;
    bool taken = stat(path, &status) == 0 ? !S_ISDIR(status.st_mode) : errno == ELOOP;
    if (path_is_folder(path) && !folder_walk(&(FolderWalk){path, "", false, note_name, &taken}, error))
        return false;
    return !taken || fail_input(error, "%s: exists already; remove it, or choose another name", path);
}

// A folder that exists is filled, not replaced: it may be a mount point, a working folder or one with permissions of
// its own. A process in another container may have this one's number.
static bool make_temporary(LmdbWriter *writer, Error *error) {
    writer->inside = path_is_folder(writer->path);
    const PathText above = path_above(writer->path);
    const char *const parent = writer->inside ? writer->path : above.text;
    bool ok = folder_make(parent, error);
    for (long number = getpid(); ok && !writer->temporary; number++) {
        char temporary[PATH_MAX + NAME_MAX];
        snprintf(temporary, sizeof temporary, "%.*s/.%.200s.%ld.tmp", PATH_MAX, parent, path_name(writer->path),
                 number);
        if (mkdir(temporary, 0777) == 0)
            ok = (writer->temporary = strdup(temporary)) || fail_memory(error);
        else
            ok = errno == EEXIST || fail_file(error, writer->path, "create", errno);
    }
    return ok;
}

bool lmdb_writer_open(LmdbWriter *writer, const char *path, Error *error) {
    *writer = (LmdbWriter){.path = path_resolve(path)};
    if (!writer->path)
        return fail_memory(error);
    if (strlen(path_name(writer->path)) > NAME_MAX)
        return fail_file(error, path, "create", ENAMETOOLONG);
    return lmdb_writer_check(writer->path, error) && make_temporary(writer, error) &&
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

bool lmdb_writer_add_file(LmdbWriter *writer, const char *name, const void *data, size_t size, Error *error) {
    return file_write(path_below(writer->temporary, name).text, data, size, error);
}

bool lmdb_writer_flush(LmdbWriter *writer, Error *error) {
    return commit(writer, error) && check(writer, mdb_env_sync(writer->environment, 1), error) &&
           folder_sync(writer->temporary, error);
}

static int move_up(const LmdbWriter *writer, const char *name) {
    return rename(path_below(writer->temporary, name).text, path_below(writer->path, name).text) == 0 ? 0 : errno;
}

// Moves the temporary folder's files up into the folder that holds it, data.mdb last. Gives 0 or an errno.
static int move_files_up(const LmdbWriter *writer) {
    DIR *const from = opendir(writer->temporary);
    if (!from)
        return errno;
    int cause = 0;
    for (const struct dirent *entry; !cause && (entry = readdir(from));)
        if (strcmp(entry->d_name, ".") != 0 && strcmp(entry->d_name, "..") != 0 &&
            strcmp(entry->d_name, LMDB_DATA_FILE) != 0)
            cause = move_up(writer, entry->d_name);
    closedir(from);
    return cause ? cause : move_up(writer, LMDB_DATA_FILE);
}

bool lmdb_writer_publish(LmdbWriter *writer, Error *error) {
    if (!lmdb_writer_check(writer->path, error))
        return false;
    const int cause = writer->inside ? move_files_up(writer) : rename(writer->temporary, writer->path) ? errno : 0;
    return cause ? fail_file(error, writer->path, "create", cause)
                 : folder_sync(path_above(writer->temporary).text, error);
}

static void remove_temporary(const char *path) {
    DIR *const folder = opendir(path);
    if (!folder)
        return;
    for (const struct dirent *entry; (entry = readdir(folder));)
        unlinkat(dirfd(folder), entry->d_name, 0);
    closedir(folder);
    rmdir(path);
}

void lmdb_writer_close(LmdbWriter *writer) {
    if (writer->transaction)
        mdb_txn_abort(writer->transaction);
    if (writer->environment)
        mdb_env_close(writer->environment);
    if (writer->temporary)
        remove_temporary(writer->temporary);
    free(writer->temporary);
    free(writer->path);
    *writer = (LmdbWriter){0};
}
