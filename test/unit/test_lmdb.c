// Reading an LMDB database while another process writes to it.
#include "base/file.h"
#include "data/sources/lmdb_file.h"
#include "test/support/feed.h"

#include <errno.h>
#include <fcntl.h>
#include <string.h>
#include <sys/syscall.h>
#include <sys/wait.h>
#include <unistd.h>

enum { RECORDS = 40, VALUE_BYTES = 3000 };

static int lock_failure;     // the errno that every lock gives, or 0
static bool grow_at_opening; // once

static bool write_records(const char *path, unsigned flags, size_t count, size_t first, size_t end) {
    MDB_env *environment = NULL;
    int code = mdb_env_create(&environment) || mdb_env_set_mapsize(environment, 64 << 20) ||
               mdb_env_open(environment, path, flags | MDB_NOSYNC, 0666);
    for (size_t version = first; !code && version < end; version++) {
        MDB_txn *transaction = NULL;
        MDB_dbi database = 0;
        code = mdb_txn_begin(environment, NULL, 0, &transaction) || mdb_dbi_open(transaction, NULL, 0, &database);
        for (size_t i = 0; !code && i < count; i++) {
            char key[24], value[VALUE_BYTES];
            memset(value, (int)version, sizeof value);
            code = mdb_put(transaction, database, &(MDB_val){(size_t)snprintf(key, sizeof key, "%08zu", i), key},
                           &(MDB_val){sizeof value, value}, 0);
        }
        code = code || mdb_txn_commit(transaction);
    }
    mdb_env_close(environment);
    return !code;
}

// In another process, fills all records with the byte `first`, then the next, and so on, one transaction for each.
static void write_versions(const char *path, unsigned flags, size_t count, size_t first, size_t end) {
    const pid_t child = fork();
    if (child == 0) {
        lock_failure = 0;
        _exit(!write_records(path, flags, count, first, end));
    }
    int status = 1;
    assert_true(child > 0 && waitpid(child, &status, 0) == child);
    assert_int_equal(status, 0);
}

// These two take the place of the libraries' own.
int fcntl(int descriptor, int command, ...) { // NOLINT(readability-inconsistent-declaration-parameter-name)
    va_list arguments;
    va_start(arguments, command);
    void *const argument = va_arg(arguments, void *);
    va_end(arguments);
    if (!lock_failure || (command != F_SETLK && command != F_SETLKW))
        return (int)syscall(SYS_fcntl, descriptor, command, argument);
    errno = lock_failure;
    return -1;
}

// NOLINTNEXTLINE(readability-non-const-parameter): LMDB declares it so
int mdb_reader_check(MDB_env *env, int *dead) {
    (void)env;
    (void)dead;
    if (grow_at_opening)
        write_versions("db", 0, 10 * (size_t)RECORDS, 1, 2);
    grow_at_opening = false;
    return 0;
}

typedef struct {
    LmdbFile *file;
    size_t unchanged;
} Count;

static bool count_unchanged(void *context, const LmdbEntry *entry) {
    Count *const count = context;
    uint8_t value[VALUE_BYTES], expected[VALUE_BYTES];
    memset(expected, 1, sizeof expected);
    Error error;
    count->unchanged += entry->size == sizeof value &&
                        read_exactly(count->file->descriptor, value, sizeof value, entry->offset, &error) &&
                        memcmp(value, expected, sizeof value) == 0;
    return true;
}

static void assert_first_version(LmdbFile *file, size_t records) {
    Count count = {file, 0};
    Error error;
    assert_succeeds(
        lmdb_file_walk(file, &(LmdbWalk){.count = file->records, .visit = count_unchanged, .context = &count}, &error),
        &error);
    assert_int_equal(count.unchanged, records);
}

static LmdbFile *open_database(const char *path) {
    Error error;
    LmdbFile *const file = lmdb_file_open(path, &error);
    assert_succeeds(file != NULL, &error);
    return file;
}

static void a_writer_changes_nothing_under_any_name(void **state) {
    (void)state;
    assert_true(mkdir("db", 0777) == 0 && symlink("db/data.mdb", "link") == 0);
    static const char *const names[][2] = {
        {"db", "db"}, {"db/data.mdb", "db"}, {"link", "db"}, {"one", "one"}, {"data.mdb", "data.mdb"}};
    for (size_t i = 0; i < LENGTH(names); i++) {
        const unsigned flags = strcmp(names[i][1], "db") == 0 ? 0 : MDB_NOSUBDIR;
        write_versions(names[i][1], flags, RECORDS, 1, 2);
        LmdbFile *const file = open_database(names[i][0]);
        write_versions(names[i][1], flags, RECORDS, 2, 8);
        assert_first_version(file, RECORDS);
        lmdb_file_close(file);
    }
}

static void a_second_opening_leaves_the_first_its_lock(void **state) {
    (void)state;
    assert_int_equal(mkdir("db", 0777), 0);
    write_versions("db", 0, RECORDS, 1, 2);
    LmdbFile *const file = open_database("db");
    lmdb_file_close(open_database("./db/"));
    write_versions("db", 0, RECORDS, 2, 8);
    assert_first_version(file, RECORDS);
    lmdb_file_close(file);
}

static void a_database_may_grow_while_it_is_opened(void **state) {
    (void)state;
    assert_int_equal(mkdir("db", 0777), 0);
    write_versions("db", 0, RECORDS, 1, 2);
    grow_at_opening = true;
    LmdbFile *const file = open_database("db");
    assert_true(file->locked);
    assert_first_version(file, 10 * (size_t)RECORDS);
    lmdb_file_close(file);
}

static void without_locks_it_is_read_until_a_writer_may_have_spoilt_it(void **state) {
    (void)state;
    assert_int_equal(mkdir("db", 0777), 0);
    static const int causes[] = {ENOSYS, ENOLCK};
    for (size_t i = 0; i < LENGTH(causes); i++) {
        write_versions("db", 0, RECORDS, 1, 2);
        lock_failure = causes[i];
        LmdbFile *const file = open_database("db");
        lock_failure = 0;
        write_versions("db", 0, RECORDS, 2, 3);
        assert_first_version(file, RECORDS);
        write_versions("db", 0, RECORDS, 3, 4);
        Error error;
        assert_fails(lmdb_file_is_intact(file, &error), &error, STATUS_INPUT, "another process writes");
        lmdb_file_close(file);
    }
}

static void named_databases_and_repeated_keys_are_refused(void **state) {
    (void)state;
    static const char *const causes[] = {"several values for a key", "named databases"};
    for (size_t i = 0; i < LENGTH(causes); i++) {
        const char *const path = i ? "named" : "sorted";
        MDB_env *environment = NULL;
        MDB_txn *transaction = NULL;
        MDB_dbi database = 0;
        assert_false(mdb_env_create(&environment) || mdb_env_set_maxdbs(environment, 1) ||
                     mdb_env_open(environment, path, MDB_NOSUBDIR | MDB_NOSYNC, 0666) ||
                     mdb_txn_begin(environment, NULL, 0, &transaction) ||
                     mdb_dbi_open(transaction, i ? "images" : NULL, i ? MDB_CREATE : MDB_DUPSORT, &database) ||
                     mdb_put(transaction, database, &(MDB_val){1, "k"}, &(MDB_val){1, "v"}, 0) ||
                     mdb_txn_commit(transaction));
        mdb_env_close(environment);
        Error error;
        assert_fails(lmdb_file_open(path, &error) != NULL, &error, STATUS_INPUT, causes[i]);
    }
}

int main(void) {
    const struct CMUnitTest tests[] = {
        FEED_TEST(a_writer_changes_nothing_under_any_name),
        FEED_TEST(a_second_opening_leaves_the_first_its_lock),
        FEED_TEST(a_database_may_grow_while_it_is_opened),
        FEED_TEST(without_locks_it_is_read_until_a_writer_may_have_spoilt_it),
        FEED_TEST(named_databases_and_repeated_keys_are_refused),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
