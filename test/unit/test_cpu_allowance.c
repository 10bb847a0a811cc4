// The cores and the memory that cgroups leave, on made-up copies of /proc and /sys; and a plan's share of that memory.
#include "base/file.h"
#include "cpu/cpu.h"
#include "device/host_runtime.h"
#include "test/support/testing.h"
#include "trainer/planning.h"

#include <stdlib.h>
#include <unistd.h>

#define VERSION2_MOUNT "30 24 0:26 / /cg rw,nosuid shared:4 - cgroup2 cgroup2 rw,nsdelegate\n"

static void put(const char *path, const char *text) {
    Error error;
    char *folder = path_folder(path);
    assert_succeeds(folder_make(folder, &error), &error);
    free(folder);
    FILE *file = fopen(path, "we");
    assert_non_null(file);
    fputs(text, file);
    fclose(file);
}

static void describe(const char *groups, const char *mounts) {
    put("proc/self/cgroup", groups);
    put("proc/self/mountinfo", mounts);
    put("proc/meminfo", "MemTotal:  64 kB\nMemFree:  1 kB\nMemAvailable:   10 kB\n");
}

static int enter_fresh_folder(void **state) {
    (void)state;
    char folder[4096];
    snprintf(folder, sizeof folder, "%s/cgroup-XXXXXX", getenv("TMPDIR") ? getenv("TMPDIR") : "/tmp");
    return mkdtemp(folder) ? chdir(folder) : -1;
}

static void the_tightest_ancestor_binds_the_cores(void **state) {
    (void)state;
    assert_int_equal(cpu_quota_cores("."), SIZE_MAX);
    describe("0::/outer/inner\n", VERSION2_MOUNT);
    put("cg/outer/inner/cpu.max", "max 100000\n");
    put("cpu.max", "100000 100000\n"); // above the mount
    assert_int_equal(cpu_quota_cores("."), SIZE_MAX);
    put("cg/cpu.max", "800000 100000\n");
    assert_int_equal(cpu_quota_cores("."), 8);
    put("cg/outer/cpu.max", "250000 100000\n");
    assert_int_equal(cpu_quota_cores("."), 3);
    put("cg/outer/inner/cpu.max", "1000 100000\n");
    assert_int_equal(cpu_quota_cores("."), 1);
}

static void a_controller_is_found_wherever_it_is_mounted(void **state) {
    (void)state;
    describe("5:cpuset:/other\n4:cpuacct,cpu:/job\n0::/\n",
             VERSION2_MOUNT "31 24 0:27 / /set rw - cgroup cgroup rw,cpuset\n"
                            "32 24 0:28 / /my\\040groups/cpu,cpuacct rw - cgroup none rw,cpuacct,cpu\n");
    put("set/job/cpu.cfs_period_us", "100000\n");
    put("set/job/cpu.cfs_quota_us", "100000\n");
    put("my groups/cpu,cpuacct/job/cpu.cfs_period_us", "100000\n");
    put("my groups/cpu,cpuacct/job/cpu.cfs_quota_us", "-1\n");
    assert_int_equal(cpu_quota_cores("."), SIZE_MAX);
    put("my groups/cpu,cpuacct/job/cpu.cfs_quota_us", "400000\n");
    assert_int_equal(cpu_quota_cores("."), 4);
}

static void version_2_limits_memory_also_after_a_version_1_line(void **state) {
    (void)state;
    describe("1:name=systemd:/elsewhere\n0::/job/step\n", VERSION2_MOUNT);
    put("cg/job/step/memory.max", "max\n");
    put("cg/job/step/memory.high", "max\n");
    assert_int_equal(cpu_free_bytes("."), 10240);
    put("cg/job/step/memory.max", "9000\n");
    assert_int_equal(cpu_free_bytes("."), 9000);
    put("cg/job/step/memory.high", "8000\n");
    assert_int_equal(cpu_free_bytes("."), 8000);
}

static void other_processes_count_as_used_and_cached_files_do_not(void **state) {
    (void)state;
    describe("0::/job/step\n", VERSION2_MOUNT);
    put("cg/job/memory.max", "9000\n");
    put("cg/job/memory.current", "8900\n");
    put("cg/job/memory.stat", "anon 2000\nfile 6800\nshmem 800\ninactive_file 5000\nactive_file 1000\n"
                              "slab_reclaimable 100\n");
    assert_int_equal(cpu_free_bytes("."), 9000 - 2000 - 800);
    put("cg/job/memory.high", "2500\n");
    assert_int_equal(cpu_free_bytes("."), 0);
}

// The mount shows only the container's group, under another path than /proc/self/cgroup gives.
static void version_1_limits_memory_in_a_container(void **state) {
    (void)state;
    describe("4:memory:/pod/box/job\n0::/\n", VERSION2_MOUNT "31 24 0:27 /pod/bo /near rw - cgroup cgroup rw,memory\n"
                                                             "32 24 0:27 /pod/box /mem ro - cgroup cgroup rw,memory\n");
    put("near/memory.limit_in_bytes", "1\n");
    put("mem/job/memory.limit_in_bytes", "9223372036854771712\n");
    assert_int_equal(cpu_free_bytes("."), 10240);
    put("mem/job/memory.limit_in_bytes", "9000\n");
    assert_int_equal(cpu_free_bytes("."), 9000);
    put("mem/memory.usage_in_bytes", "5000\n");
    put("mem/memory.stat", "inactive_file 1\nhierarchical_memory_limit 7000\ntotal_inactive_file 3000\n"
                           "total_active_file 500\n");
    assert_int_equal(cpu_free_bytes("."), 7000 - 1500);
}

static size_t sixteen_thousand(Device *device) {
    (void)device;
    return 16000;
}

static void a_plan_takes_three_quarters_of_a_host_unless_it_has_a_cap(void **state) {
    (void)state;
    Device host = {.runtime = host_runtime, .is_host = true};
    host.runtime.available_bytes = sixteen_thousand;
    assert_int_equal(planning_limit_memory((PlanRequest){0}, &host, (MemoryCap){0}, 1000).byte_limit, 12000 - 1000);
    assert_int_equal(planning_limit_memory((PlanRequest){0}, &host, (MemoryCap){.bytes = 14000}, 1000).byte_limit,
                     14000 - 1000);
    assert_int_equal(planning_limit_memory((PlanRequest){0}, &host, (MemoryCap){.bytes = 99000}, 1000).byte_limit,
                     15000 - 1000);
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test_setup(the_tightest_ancestor_binds_the_cores, enter_fresh_folder),
        cmocka_unit_test_setup(a_controller_is_found_wherever_it_is_mounted, enter_fresh_folder),
        cmocka_unit_test_setup(version_2_limits_memory_also_after_a_version_1_line, enter_fresh_folder),
        cmocka_unit_test_setup(other_processes_count_as_used_and_cached_files_do_not, enter_fresh_folder),
        cmocka_unit_test_setup(version_1_limits_memory_in_a_container, enter_fresh_folder),
        cmocka_unit_test(a_plan_takes_three_quarters_of_a_host_unless_it_has_a_cap),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
