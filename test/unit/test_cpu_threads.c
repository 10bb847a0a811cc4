// The pool of threads, and how many cores a cgroup allows.
#include "cpu/cpu.h"
#include "cpu/workers.h"
#include "test/support/testing.h"

#include <float.h>
#include <stdatomic.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/stat.h>
#include <unistd.h>

enum { THREADS = 4, MOST_TASKS = 37 };

static size_t runs[MOST_TASKS];
static atomic_int busy[THREADS];
static atomic_bool clashed;

static void count_run(const void *context, size_t task, size_t thread) {
    (void)context;
    if (thread >= THREADS || busy[thread]++ != 0) {
        clashed = true;
        return;
    }
    runs[task]++;
    busy[thread]--;
}

static void each_task_runs_once_and_has_its_thread_number_alone(void **state) {
    (void)state;
    Error error;
    Workers *workers = workers_start(THREADS, &error);
    assert_succeeds(workers != NULL, &error);
    for (size_t job = 0; job < 3000; job++) {
        if (job % 1000 == 999)
            usleep(50000); // lets the threads fall asleep
        const size_t count = job % (MOST_TASKS + 1);
        memset(runs, 0, sizeof runs);
        workers_run(workers, count, count_run, NULL);
        for (size_t task = 0; task < MOST_TASKS; task++)
            assert_int_equal(runs[task], task < count);
    }
    workers_stop(workers);
    assert_false(clashed);
}

static volatile float least_normal = FLT_MIN, halves[MOST_TASKS];

static void halve(const void *context, size_t task, size_t thread) {
    (void)context, (void)thread;
    halves[task] = least_normal / 2;
}

static void denormals_are_flushed_in_tasks_only(void **state) {
    (void)state;
#if !defined(__x86_64__) && !defined(__aarch64__)
    skip();
#endif
    Error error;
    Workers *workers = workers_start(THREADS, &error);
    assert_succeeds(workers != NULL, &error);
    workers_run(workers, MOST_TASKS, halve, NULL);
    workers_stop(workers);
    for (size_t task = 0; task < MOST_TASKS; task++)
        assert_true(halves[task] == 0);
    assert_true(least_normal / 2 > 0);
}

static void put(const char *path, const char *text) {
    FILE *file = fopen(path, "we");
    assert_non_null(file);
    fputs(text, file);
    fclose(file);
}

static int enter_fresh_folder(void **state) {
    (void)state;
    char folder[4096];
    snprintf(folder, sizeof folder, "%s/cgroup-XXXXXX", getenv("TMPDIR") ? getenv("TMPDIR") : "/tmp");
    return mkdtemp(folder) ? chdir(folder) || mkdir("outer", 0700) || mkdir("outer/inner", 0700) : -1;
}

static void the_tightest_ancestor_binds_in_cgroup_v2(void **state) {
    (void)state;
    put("member", "0::/outer/inner\n");
    put("outer/inner/cpu.max", "max 100000\n");
    assert_int_equal(cpu_quota_cores("member", "."), SIZE_MAX);
    put("cpu.max", "800000 100000\n");
    assert_int_equal(cpu_quota_cores("member", "."), 8);
    put("outer/cpu.max", "250000 100000\n");
    assert_int_equal(cpu_quota_cores("member", "."), 3);
    put("outer/inner/cpu.max", "1000 100000\n");
    assert_int_equal(cpu_quota_cores("member", "."), 1);
}

static void cgroup_v1_has_its_quota_under_the_controller(void **state) {
    (void)state;
    assert_int_equal(cpu_quota_cores("member", "."), SIZE_MAX);
    put("member", "5:memory:/other\n4:outer:/inner\n");
    put("outer/inner/cpu.cfs_period_us", "100000\n");
    put("outer/inner/cpu.cfs_quota_us", "-1\n");
    assert_int_equal(cpu_quota_cores("member", "."), SIZE_MAX);
    put("outer/inner/cpu.cfs_quota_us", "400000\n");
    assert_int_equal(cpu_quota_cores("member", "."), 4);
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(each_task_runs_once_and_has_its_thread_number_alone),
        cmocka_unit_test(denormals_are_flushed_in_tasks_only),
        cmocka_unit_test_setup(the_tightest_ancestor_binds_in_cgroup_v2, enter_fresh_folder),
        cmocka_unit_test_setup(cgroup_v1_has_its_quota_under_the_controller, enter_fresh_folder),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
