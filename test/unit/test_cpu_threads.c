// The pool of threads.
#include "cpu/workers.h"
#include "test/support/testing.h"

#include <float.h>
#include <stdatomic.h>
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

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(each_task_runs_once_and_has_its_thread_number_alone),
        cmocka_unit_test(denormals_are_flushed_in_tasks_only),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
