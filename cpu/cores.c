// How many cores this process may use.
#include "cpu/cpu.h"

#include <limits.h>
#include <sched.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

// The first two numbers in a file; 0 for what is missing, negative or "max".
static void read_numbers(const char *folder, const char *name, size_t numbers[2]) {
    char path[2 * PATH_MAX], text[64] = "";
    snprintf(path, sizeof path, "%s/%s", folder, name);
    FILE *file = fopen(path, "re");
    if (file) {
        if (!fgets(text, sizeof text, file))
            text[0] = '\0';
        fclose(file);
    }
    char *cursor = text;
    for (size_t i = 0; i < 2; i++) {
        const long number = strtol(cursor, &cursor, 10);
        numbers[i] = number > 0 ? (size_t)number : 0;
    }
}

static size_t group_quota(const char *folder) {
    size_t quota[2], period[2];
    read_numbers(folder, "cpu.max", quota); // cgroup v2: "QUOTA PERIOD"
    period[0] = quota[1];
    if (!quota[0]) {
        read_numbers(folder, "cpu.cfs_quota_us", quota);
        read_numbers(folder, "cpu.cfs_period_us", period);
    }
    return quota[0] && period[0] ? divide_up(quota[0], period[0]) : SIZE_MAX;
}

size_t cpu_quota_cores(const char *membership, const char *mount) {
    size_t cores = SIZE_MAX;
    FILE *file = fopen(membership, "re");
    if (!file)
        return cores;
    // Lines are "ID:CONTROLLERS:/GROUP". Every ancestor's quota binds too.
    for (char line[PATH_MAX]; fgets(line, sizeof line, file);) {
        char *rest = line;
        strsep(&rest, ":");
        const char *controllers = strsep(&rest, ":");
        const char *group = strsep(&rest, "\n");
        if (!group)
            continue;
        char folder[PATH_MAX];
        snprintf(folder, sizeof folder, "%s/%s%s", mount, controllers, group);
        for (char *end = folder + strlen(folder); end && end > folder + strlen(mount); end = strrchr(folder, '/')) {
            *end = '\0';
            cores = min_size(cores, group_quota(folder));
        }
    }
    fclose(file);
    return cores;
}

size_t cpu_usable_cores(void) {
    cpu_set_t allowed;
    const long cores =
        sched_getaffinity(0, sizeof allowed, &allowed) == 0 ? CPU_COUNT(&allowed) : sysconf(_SC_NPROCESSORS_ONLN);
    return min_size(cores > 0 ? (size_t)cores : 1, cpu_quota_cores("/proc/self/cgroup", "/sys/fs/cgroup"));
}
