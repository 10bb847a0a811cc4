#include "base/file.h"
#include "test/support/testing.h"

#include <glob.h>
#include <signal.h>
#include <stdlib.h>
#include <sys/resource.h>
#include <sys/stat.h>
#include <unistd.h>
#include <zlib.h>

static int enter_fresh_folder(void **state) {
    (void)state;
    char name[] = "ctrain-test-XXXXXX";
    return chdir(getenv("TMPDIR") ? getenv("TMPDIR") : "/tmp") || !mkdtemp(name) || chdir(name);
}

static void assert_holds(const char *path, const char *text) {
    FileContent content;
    Error error;
    assert_succeeds(file_read_gunzip(path, strlen(text), &content, &error), &error);
    assert_string_equal(content.data, text);
    assert_int_equal(content.size, strlen(text));
    free(content.data);
}

static void append_member(const char *path, const char *text, size_t times) {
    gzFile file = gzopen(path, "ab");
    for (size_t i = 0; i < times; i++)
        gzputs(file, text);
    assert_int_equal(gzclose(file), Z_OK);
}

static void gzip_is_read_whole_or_refused(void **state) {
    (void)state;
    Error error;
    FileContent content, zipped;
    append_member("two", "one, ", 1);
    append_member("two", "two", 1);
    assert_holds("two", "one, two");
    assert_succeeds(file_read("two", 1000, &zipped, &error), &error);
    for (size_t missing = 1; missing < 20; missing++) {
        assert_succeeds(file_write("cut", zipped.data, zipped.size - missing, &error), &error);
        assert_fails(file_read_gunzip("cut", 8, &content, &error), &error, STATUS_INPUT, "cut: the gzip data is cut");
        assert_null(content.data);
    }
    zipped.data[zipped.size - 6] ^= 1; // in the checksum
    assert_succeeds(file_write("flipped", zipped.data, zipped.size, &error), &error);
    assert_fails(file_read_gunzip("flipped", 8, &content, &error), &error, STATUS_INPUT, "damaged");
    free(zipped.data);

    append_member("large", "0123456789", 100000);
    assert_fails(file_read_gunzip("large", 999999, &content, &error), &error, STATUS_INPUT, "more than the limit");
    assert_succeeds(file_read_gunzip("large", SIZE_MAX, &content, &error), &error);
    assert_int_equal(content.size, 1000000);
    free(content.data);
}

static void assert_no_temporary(void) {
    glob_t found;
    assert_int_equal(glob(".*.tmp", 0, NULL, &found), GLOB_NOMATCH);
}

static void a_file_changes_only_when_committed(void **state) {
    (void)state;
    Error error;
    AtomicFile file;
    assert_succeeds(file_write("f", "", 0, &error), &error);
    assert_succeeds(atomic_file_open(&file, "f", &error), &error);
    assert_true(file_is_temporary(file.temporary) && !file_is_temporary(".notes.tmp"));
    fputs("given up", file.stream);
    atomic_file_abandon(&file);
    assert_succeeds(atomic_file_open(&file, "f", &error), &error);
    fputs("new", file.stream);
    fflush(file.stream);
    assert_holds("f", "");
    assert_succeeds(atomic_file_commit(&file, &error), &error);
    assert_holds("f", "new");
    assert_no_temporary();
}

static void a_failed_write_keeps_the_old_file(void **state) {
    (void)state;
    static const char large[1 << 16];
    Error error;
    assert_succeeds(file_write("f", "old", 3, &error), &error);
    struct rlimit usual;
    getrlimit(RLIMIT_FSIZE, &usual);
    signal(SIGXFSZ, SIG_IGN);
    setrlimit(RLIMIT_FSIZE, &(struct rlimit){1000, usual.rlim_max});
    const bool written = file_write("f", large, sizeof large, &error);
    setrlimit(RLIMIT_FSIZE, &usual);
    assert_fails(written, &error, STATUS_MACHINE, "f: cannot write: File too large");
    assert_holds("f", "old");
    assert_no_temporary();
}

static void wrong_paths_are_the_users_to_mend(void **state) {
    (void)state;
    Error error;
    assert_succeeds(folder_make("a//b/é c/", &error) && folder_make("a/b", &error), &error);
    assert_true(path_is_folder("a/b/é c"));
    assert_int_equal(mkfifo("pipe", 0600), 0);
    assert_fails(folder_make("pipe/a", &error), &error, STATUS_INPUT, "Not a directory");
    assert_fails(file_write("pipe", "", 0, &error), &error, STATUS_INPUT, "not a regular file");
    assert_fails(file_write("a", "", 0, &error), &error, STATUS_INPUT, "not a folder");
    assert_fails(file_write("absent/f", "", 0, &error), &error, STATUS_INPUT, "absent/f: cannot write");
}

static void assert_path(char *path, const char *expected) {
    assert_string_equal(path, expected);
    free(path);
}

static void paths_are_taken_apart_and_joined(void **state) {
    (void)state;
    assert_path(path_folder("name"), ".");
    assert_path(path_folder("/name"), "/");
    assert_path(path_folder("a/b/c"), "a/b");
    assert_path(path_join("a/", "b"), "a/b");
    assert_path(path_join("a", "/b"), "/b");
    assert_path(path_absolute("/a/./.b//../c./."), "/a/.b/../c.");
    assert_path(path_absolute("/a/"), "/a/");
    assert_path(path_absolute("/."), "/");
    assert_string_equal(path_below("a", "b").text, "a/b");
    assert_string_equal(path_below("a", "/b").text, "/b");
    char slashes[PATH_MAX] = ""; // any start of it names the root
    memset(slashes, '/', PATH_MAX - 1);
    assert_true(path_exists(slashes));
    assert_false(path_exists_in(slashes, "missing"));
}

static void sizes_are_read_and_written(void **state) {
    (void)state;
    static const char *const same[] = {"1536M", "1.5G", "1.5 GiB", "1.5gb", "1572864k", "1610612736", "1610612736 B"};
    static const char *const wrong[] = {"", "M", "-1M", "1,5G", "1.500", "2X", "1GG", "inf", "0x10", "99999999T"};
    size_t bytes = 0;
    Error error;
    for (size_t i = 0; i < LENGTH(same); i++) {
        assert_succeeds(bytes_parse(same[i], &bytes, &error), &error);
        assert_int_equal(bytes, 1610612736);
    }
    for (size_t i = 0; i < LENGTH(wrong); i++)
        assert_fails(bytes_parse(wrong[i], &bytes, &error), &error, STATUS_INPUT, "like 1500M");
    assert_string_equal(bytes_format(1610612736).text, "1.5 GiB");
    assert_string_equal(bytes_format(1023).text, "1023 B");
}

static void a_replaced_file_keeps_its_permissions(void **state) {
    (void)state;
    Error error;
    assert_succeeds(file_write("private", "old", 3, &error), &error);
    assert_int_equal(chmod("private", 0640), 0);
    assert_succeeds(file_write("private", "new", 3, &error), &error);
    struct stat status;
    assert_int_equal(stat("private", &status), 0);
    assert_int_equal(status.st_mode & 0777, 0640);
    assert_int_equal(unlink("private"), 0);
}

static void links_are_resolved_even_if_they_lead_nowhere(void **state) {
    (void)state;
    assert_true(mkdir("real", 0777) == 0 && symlink("real", "near") == 0 && symlink("near/new/", "far") == 0);
    assert_int_equal(symlink("loop", "loop"), 0);
    static const char *const pairs[][2] = {{"near/", "/real"},
                                           {"far", "/real/new"},
                                           {"./far/more/", "/real/new/more"},
                                           {"near/..", ""},
                                           {"loop", "/loop"}};
    char *const here = getcwd(NULL, 0);
    assert_non_null(here);
    for (size_t i = 0; i < LENGTH(pairs); i++) {
        char *const resolved = path_resolve(pairs[i][0]);
        assert_memory_equal(resolved, here, strlen(here));
        assert_string_equal(resolved + strlen(here), pairs[i][1]);
        free(resolved);
    }
    free(here);
    assert_true(unlink("near") == 0 && unlink("far") == 0 && unlink("loop") == 0 && rmdir("real") == 0);
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(gzip_is_read_whole_or_refused),
        cmocka_unit_test(a_file_changes_only_when_committed),
        cmocka_unit_test(a_failed_write_keeps_the_old_file),
        cmocka_unit_test(wrong_paths_are_the_users_to_mend),
        cmocka_unit_test(paths_are_taken_apart_and_joined),
        cmocka_unit_test(sizes_are_read_and_written),
        cmocka_unit_test(a_replaced_file_keeps_its_permissions),
        cmocka_unit_test(links_are_resolved_even_if_they_lead_nowhere),
    };
    return cmocka_run_group_tests(tests, enter_fresh_folder, NULL);
}
