#include "data/sources/lmdb_file.h"

#include "base/file_kind.h"

#include <errno.h>
#include <setjmp.h>
#include <signal.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/statvfs.h>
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
    sigaction(signal_number, &(struct sigaction){.sa_handler = on_fault}, &before);
    if (before.sa_handler != on_fault)
        *earlier = before;
}

static bool fail_damaged(const LmdbFile *file, Error *error) {
    return fail_input(error, "%s: the database is cut short or damaged; copy or make it again", file->path.text);
}

static bool has_beside(const char *path, const char *ending, struct stat *status) {
    char other[PATH_MAX + 16];
    snprintf(other, sizeof other, "%s%s", path, ending);
    return stat(other, status) == 0 || errno != ENOENT;
}

// A database of one file has its lock in NAME-lock, and may be called data.mdb too.
static bool is_data_of_folder(const char *path) {
    return strcmp(path_name(path), LMDB_DATA_FILE) == 0 && !path_is_folder(path) &&
           (path_exists_in(path_above(path).text, LMDB_LOCK_FILE) || !has_beside(path, "-lock", &(struct stat){0}));
}

PathText lmdb_place(const char *path) {
    char resolved[PATH_MAX];
    const char *const real = realpath(path, resolved) ? resolved : path;
    if (is_data_of_folder(path) || is_data_of_folder(real))
        return path_above(is_data_of_folder(path) ? path : real);
    return path_below("", real);
}

// Gives the status of the data file.
static bool check_is_database(const char *path, struct stat *status, Error *error) {
    if (stat(path, status) != 0)
        return fail_file(error, path, "open the database", errno);
    const bool folder = S_ISDIR(status->st_mode);
    if (folder && !has_beside(path, "/" LMDB_DATA_FILE, status))
        return fail_input(error, "%s: %s", path,
                          has_beside(path, "/CURRENT", status)
                              ? "a LevelDB database; make it again with Caffe's --backend=lmdb or with `ctrain pack`"
                              : "holds no data.mdb; name an LMDB folder, or set format = folder for image files");
    if (status->st_size == 0)
        return fail_input(error, "%s: the database file is empty; copy or make it again", path);
    // Before LMDB sees it, which would leave a lock file beside it.
    char data[PATH_MAX + 16];
    snprintf(data, sizeof data, "%s%s", path, folder ? "/" LMDB_DATA_FILE : "");
    const FileType type = file_type(data);
    if (file_type_in(type, KINDS(KIND_LMDB)) || access(data, R_OK) != 0)
        return true;
    file_type_error(error, type, "an LMDB database", "name a database made by `ctrain pack` or Caffe's tools");
    return fail_within(error, "%s", data);
}

// A writer may add pages between the mapping of the file and the start of the transaction.
static int begin_transaction(LmdbFile *file) {
    for (size_t spare = 1 << 20;; spare *= 2) {
        int code = mdb_txn_begin(file->environment, NULL, MDB_RDONLY, &file->transaction);
        if (code != MDB_MAP_RESIZED)
            return code;
        MDB_envinfo map;
        MDB_stat counts;
        mdb_env_info(file->environment, &map);
        mdb_env_stat(file->environment, &counts);
        if ((code = mdb_env_set_mapsize(file->environment, (map.me_last_pgno + 1) * counts.ms_psize + spare)))
            return code;
    }
}

static int open_environment(LmdbFile *file, const char *place, unsigned flags) {
    int code = mdb_env_create(&file->environment);
    if (code)
        return code;
    mdb_env_set_assert(file->environment, on_assertion);
    mdb_env_set_maxdbs(file->environment, 1);
    // Otherwise the map has the writer's size, often 1 TiB. LMDB raises this to fit the data.
    mdb_env_set_mapsize(file->environment, 1 << 16);
    flags |= MDB_RDONLY | MDB_NOTLS | (path_is_folder(place) ? 0 : MDB_NOSUBDIR);
    code = mdb_env_open(file->environment, place, flags, 0664);
    if (!code)
        code = mdb_reader_check(file->environment, NULL); // frees the places of readers that were killed
    if (!code)
        code = begin_transaction(file);
    if (code) {
        mdb_env_close(file->environment);
        file->environment = NULL;
    }
    return code;
}

// Refuses named sub-databases and MDB_DUPSORT, in which a key does not stand for one record.
static bool check_is_plain(LmdbFile *file, MDB_dbi database, Error *error) {
    unsigned flags = 0;
    mdb_dbi_flags(file->transaction, database, &flags);
    char name[MAX_KEY_BYTES + 1] = "";
    MDB_val key, value;
    if (mdb_cursor_get(file->cursor, &key, &value, MDB_FIRST) == 0)
        memcpy(name, key.mv_data, min_size(key.mv_size, MAX_KEY_BYTES));
    MDB_dbi named = 0;
    const bool nested = name[0] && mdb_dbi_open(file->transaction, name, 0, &named) == 0;
    return (!nested && !(flags & MDB_DUPSORT)) ||
           fail_input(error, "%s: it holds %s; write one Datum for each key into the main database, as Caffe does",
                      file->path.text, nested ? "named databases" : "several values for a key (MDB_DUPSORT)");
}

static bool open_cursor(LmdbFile *file, const void *place, Error *error) {
    // Even a reader writes to the lock file. That fails without permission, room or a free place, on a file system
    // without locks, and beside a process that has the same number in another container. On a read-only mount LMDB
    // itself does without.
    struct statvfs mount;
    int code = open_environment(file, place, 0);
    file->locked = !code && statvfs(place, &mount) == 0 && !(mount.f_flag & ST_RDONLY);
    if (code)
        code = open_environment(file, place, MDB_NOLOCK);
    MDB_dbi database = 0;
    if (code || (code = mdb_dbi_open(file->transaction, NULL, 0, &database)) ||
        (code = mdb_cursor_open(file->transaction, database, &file->cursor)))
        return code > 0 ? fail_file(error, file->path.text, "open the database", code)
                        : fail_input(error, "%s: %s; name a database made by `ctrain pack` or Caffe's tools",
                                     file->path.text, mdb_strerror(code));
    MDB_stat counts;
    MDB_envinfo map;
    struct stat status;
    mdb_stat(file->transaction, database, &counts);
    mdb_env_info(file->environment, &map);
    mdb_env_get_fd(file->environment, &file->descriptor);
    if (fstat(file->descriptor, &status) != 0)
        return fail_file(error, file->path.text, "read", errno);
    file->records = counts.ms_entries;
    // A writer may have made the file as long as its map.
    file->file_bytes = min_size((size_t)status.st_size, (map.me_last_pgno + 1) * counts.ms_psize);
    file->page_bytes = counts.ms_psize;
    file->map_bytes = map.me_mapsize;
    file->large_values = counts.ms_overflow_pages > counts.ms_leaf_pages;
    return check_is_plain(file, database, error);
}

static bool guarded(bool (*run)(LmdbFile *, const void *, Error *), LmdbFile *file, const void *argument,
                    Error *error) {
    sigjmp_buf here;
    if (sigsetjmp(here, 0)) { // without the mask, since saving that takes a system call each time
        escape = NULL;
        sigset_t faults;
        sigemptyset(&faults);
        sigaddset(&faults, SIGBUS);
        sigaddset(&faults, SIGSEGV);
        pthread_sigmask(SIG_UNBLOCK, &faults, NULL);
        return fail_damaged(file, error);
    }
    escape = &here;
    const bool ok = run(file, argument, error);
    escape = NULL;
    return ok;
}

static pthread_mutex_t open_files_lock = PTHREAD_MUTEX_INITIALIZER;
static LmdbFile *open_files;

static void free_file(LmdbFile *file) {
    if (file->cursor)
        mdb_cursor_close(file->cursor);
    if (file->environment) {
        if (file->transaction)
            mdb_txn_abort(file->transaction);
        mdb_env_close(file->environment);
    }
    pthread_mutex_destroy(&file->lock);
    free(file);
}

static LmdbFile *open_new(const char *path, const struct stat *identity, Error *error) {
    LmdbFile *const file = allocated_or_fail(malloc(sizeof *file), error);
    if (!file)
        return NULL;
    *file = (LmdbFile){
        .path = path_below("", path), .identity = *identity, .next = open_files, .lock = PTHREAD_MUTEX_INITIALIZER};
    catch_fault(SIGBUS, &earlier_bus);
    catch_fault(SIGSEGV, &earlier_segv);
    if (guarded(open_cursor, file, lmdb_place(path).text, error))
        return open_files = file;
    free_file(file);
    return NULL;
}

LmdbFile *lmdb_file_open(const char *path, Error *error) {
    struct stat data;
    if (!check_is_database(path, &data, error))
        return NULL;
    pthread_mutex_lock(&open_files_lock);
    LmdbFile *file = open_files;
    while (file && (file->identity.st_dev != data.st_dev || file->identity.st_ino != data.st_ino))
        file = file->next;
    if (file || (file = open_new(path, &data, error)))
        file->users++;
    pthread_mutex_unlock(&open_files_lock);
    return file;
}

void lmdb_file_close(LmdbFile *file) {
    pthread_mutex_lock(&open_files_lock);
    if (file && --file->users == 0) {
        LmdbFile **link = &open_files;
        while (*link != file)
            link = &(*link)->next;
        *link = file->next;
        free_file(file);
    }
    pthread_mutex_unlock(&open_files_lock);
}

// Pages that transaction T + 1 frees are first used again by T + 3, which begins once T + 2 is committed.
static bool check_no_reuse(LmdbFile *file, const void *unused, Error *error) {
    (void)unused;
    MDB_envinfo now;
    mdb_env_info(file->environment, &now);
    return now.me_last_txnid - mdb_txn_id(file->transaction) < 2 ||
           fail_input(error, "another process writes to the database, and its lock file cannot be used from here; let "
                             "that process finish or make the lock file writable, then --resume");
}

bool lmdb_file_is_intact(LmdbFile *file, Error *error) {
    return file->locked || guarded(check_no_reuse, file, NULL, error);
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
    return lmdb_file_is_intact(file, error) ? ok : fail_within(error, "%s", file->path.text);
}
