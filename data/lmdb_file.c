#include "data/lmdb_file.h"

#include "base/file.h"

#include <errno.h>
#include <limits.h>
#include <setjmp.h>
#include <signal.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <unistd.h>

// The kernel maps up to 64 KiB around each page that is touched, and a search touches several.
enum { STEPS_BETWEEN_DROPS = 1024, STEPS_PER_SEARCH = 64, MAX_KEY_BYTES = 511 };

// LMDB trusts its file: a cut one raises SIGBUS, and a damaged one SIGSEGV or an assertion.
static _Thread_local sigjmp_buf *volatile escape;
static struct sigaction earlier_bus, earlier_segv;

static void on_fault(int signal_number) {
    if (escape)
        siglongjmp(*escape, 1);
    // Not ours: the instruction runs again, and meets the handler that was there before.
    sigaction(signal_number, signal_number == SIGBUS ? &earlier_bus : &earlier_segv, NULL);
}

static void on_assertion(MDB_env *environment, const char *message) {
    (void)environment;
    (void)message;
    if (escape)
        siglongjmp(*escape, 1);
}

static void catch_fault(int signal_number, struct sigaction *earlier) {
    struct sigaction before;
    sigaction(signal_number, &(struct sigaction){.sa_handler = on_fault, .sa_flags = SA_NODEFER}, &before);
    if (before.sa_handler != on_fault)
        *earlier = before;
}

static bool fail_damaged(const LmdbFile *file, Error *error) {
    return fail_input(error, "%s: the database is cut short or damaged; copy or make it again", file->path);
}

static bool fail_lmdb(const LmdbFile *file, int code, Error *error) {
    if (code > 0)
        return fail_file(error, file->path, "open the database", code);
    return fail_input(error, "%s: %s; name a database made by `ctrain pack` or Caffe's tools", file->path,
                      mdb_strerror(code));
}

static bool holds(const char *folder, const char *name, struct stat *status) {
    char path[PATH_MAX + 16];
    snprintf(path, sizeof path, "%s/%s", folder, name);
    return stat(path, status) == 0 || errno != ENOENT;
}

static bool check_is_database(const char *path, bool *folder, Error *error) {
    struct stat status;
    if (stat(path, &status) != 0)
        return fail_file(error, path, "open the database", errno);
    *folder = S_ISDIR(status.st_mode);
    if (*folder && !holds(path, "data.mdb", &status))
        return fail_input(error, "%s: %s", path,
                          holds(path, "CURRENT", &status)
                              ? "a LevelDB database; make it again with Caffe's --backend=lmdb or with `ctrain pack`"
                              : "holds no data.mdb; name an LMDB folder, or set format = folder for image files");
    return status.st_size > 0 || fail_input(error, "%s: the database file is empty; copy or make it again", path);
}

static int open_environment(LmdbFile *file, unsigned flags) {
    int code = mdb_env_create(&file->environment);
    if (code)
        return code;
    mdb_env_set_assert(file->environment, on_assertion);
    // Otherwise the map has the writer's size, often 1 TiB. LMDB raises this to fit the data.
    mdb_env_set_mapsize(file->environment, 1 << 16);
    code = mdb_env_open(file->environment, file->path, flags | MDB_RDONLY | MDB_NOTLS, 0664);
    if (!code)
        code = mdb_txn_begin(file->environment, NULL, MDB_RDONLY, &file->transaction);
    if (code) {
        mdb_env_close(file->environment);
        file->environment = NULL;
    }
    return code;
}

static bool open_cursor(LmdbFile *file, const void *argument, Error *error) {
    const unsigned flags = *(const bool *)argument ? 0 : MDB_NOSUBDIR | MDB_NOLOCK;
    int code = open_environment(file, flags);
    // Even a reader writes to lock.mdb. Where it may not, or all its places are taken, do without.
    if (code == EACCES || code == EPERM || code == ENOSPC || code == EDQUOT || code == MDB_READERS_FULL)
        code = open_environment(file, flags | MDB_NOLOCK);
    MDB_dbi database = 0;
    if (code || (code = mdb_dbi_open(file->transaction, NULL, 0, &database)) ||
        (code = mdb_cursor_open(file->transaction, database, &file->cursor)))
        return fail_lmdb(file, code, error);
    MDB_stat counts;
    MDB_envinfo map;
    struct stat status;
    mdb_stat(file->transaction, database, &counts);
    mdb_env_info(file->environment, &map);
    mdb_env_get_fd(file->environment, &file->descriptor);
    if (fstat(file->descriptor, &status) != 0)
        return fail_file(error, file->path, "read", errno);
    file->records = counts.ms_entries;
    file->file_bytes = (uint64_t)status.st_size;
    file->page_bytes = counts.ms_psize;
    file->map_bytes = map.me_mapsize;
    file->large_values = counts.ms_overflow_pages > counts.ms_leaf_pages;
    return true;
}

static bool guarded(bool (*run)(LmdbFile *, const void *, Error *), LmdbFile *file, const void *argument,
                    Error *error) {
    sigjmp_buf here;
    if (sigsetjmp(here, 1)) {
        escape = NULL;
        return fail_damaged(file, error);
    }
    escape = &here;
    const bool ok = run(file, argument, error);
    escape = NULL;
    return ok;
}

bool lmdb_file_open(LmdbFile *file, const char *path, Error *error) {
    *file = (LmdbFile){.path = path, .lock = PTHREAD_MUTEX_INITIALIZER};
    catch_fault(SIGBUS, &earlier_bus);
    catch_fault(SIGSEGV, &earlier_segv);
    bool folder = false;
    return check_is_database(path, &folder, error) && guarded(open_cursor, file, &folder, error);
}

void lmdb_file_close(LmdbFile *file) {
    if (file->cursor)
        mdb_cursor_close(file->cursor);
    if (file->environment) {
        if (file->transaction)
            mdb_txn_abort(file->transaction);
        mdb_env_close(file->environment);
    }
    pthread_mutex_destroy(&file->lock);
}

// LMDB does not tell where its map lies, but a key's page starts with its own number. The database's pages may be
// larger than this machine's, so each possible start is tried, and proved by reading the key from the file.
static bool find_map(LmdbFile *file, const MDB_val *key) {
    const size_t machine_page = (size_t)sysconf(_SC_PAGESIZE);
    const size_t step = min_size(machine_page, file->page_bytes);
    uint8_t *const address = key->mv_data;
    for (size_t within = (uintptr_t)address % step; within < file->page_bytes; within += step) {
        size_t page = 0;
        memcpy(&page, address - within, sizeof page);
        uint8_t copy[MAX_KEY_BYTES + sizeof page];
        const size_t offset = page * file->page_bytes;
        if (page >= 2 && page < file->map_bytes / file->page_bytes &&
            pread(file->descriptor, copy, key->mv_size, (off_t)(offset + within)) == (ssize_t)key->mv_size &&
            memcmp(copy, address, key->mv_size) == 0) {
            file->map = address - within - offset;
            // Reading ahead of a page of keys would fetch values that are not wanted yet.
            madvise(file->map, file->map_bytes, file->large_values ? MADV_RANDOM : MADV_NORMAL);
            return true;
        }
    }
    return false;
}

static void drop_pages(LmdbFile *file) {
    if (file->map)
        madvise(file->map, file->map_bytes, MADV_DONTNEED);
    file->touched = 0;
}

void lmdb_file_rest(LmdbFile *file) {
    pthread_mutex_lock(&file->lock);
    drop_pages(file);
    pthread_mutex_unlock(&file->lock);
}

static void count_steps(LmdbFile *file, size_t steps) {
    file->touched += steps;
    if (file->touched >= STEPS_BETWEEN_DROPS)
        drop_pages(file);
}

static bool walk_records(LmdbFile *file, const void *argument, Error *error) {
    const LmdbWalk *const walk = argument;
    MDB_val key = {walk->key_size, (void *)walk->first_key};
    MDB_val value;
    MDB_cursor_op move = walk->first_key ? MDB_SET_KEY : MDB_FIRST;
    count_steps(file, STEPS_PER_SEARCH);
    for (uint64_t i = 0; i < walk->count; i++, move = MDB_NEXT) {
        if (mdb_cursor_get(file->cursor, &key, &value, move) || key.mv_size > MAX_KEY_BYTES ||
            (!file->map && !find_map(file, &key)))
            return fail_damaged(file, error);
        const LmdbEntry entry = {key.mv_data, key.mv_size, (uintptr_t)value.mv_data - (uintptr_t)file->map,
                                 value.mv_size};
        if (entry.offset > file->file_bytes || entry.size > file->file_bytes - entry.offset)
            return fail_damaged(file, error);
        if (!walk->visit(walk->context, &entry))
            return fail_memory(error);
        count_steps(file, 1);
    }
    return true;
}

bool lmdb_file_walk(LmdbFile *file, const LmdbWalk *walk, Error *error) {
    pthread_mutex_lock(&file->lock);
    const bool ok = guarded(walk_records, file, walk, error);
    pthread_mutex_unlock(&file->lock);
    return ok;
}
