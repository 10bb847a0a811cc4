#include "trainer/process.h"

#include "base/file.h"
#include "base/random.h"

#include <errno.h>
#include <inttypes.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

uint64_t process_stat(long pid, StatField field) {
    char path[48], line[1024]; // "PID (NAME) STATE PARENT ...", where NAME may hold spaces
    snprintf(path, sizeof path, "/proc/%ld/stat", pid);
    file_read_start(path, line, sizeof line);
    const char *at = strrchr(line, ')');
    if (!at || strncmp(at, ") Z", 3) == 0)
        return 0;
    for (StatField before = 2; at && before < field; before++)
        at = strchr(at + 1, ' ');
    return at ? strtoull(at, NULL, 10) : 0;
}

// Equal for processes of one boot, host and PID namespace, which can see each other.
static uint64_t machine_key(void) {
    char boot[64];
    char host[HOST_NAME_MAX + 1] = "";
    struct stat space;
    file_read_start("/proc/sys/kernel/random/boot_id", boot, sizeof boot);
    gethostname(host, sizeof host - 1);
    return random_key(random_key(stat("/proc/self/ns/pid", &space) == 0 ? space.st_ino : 0, boot), host);
}

ProcessName process_own_name(void) {
    ProcessName name;
    snprintf(name.text, sizeof name.text, "%016" PRIx64 "-%ld-%" PRIu64, machine_key(), (long)getpid(),
             process_stat(getpid(), STAT_START_TIME));
    return name;
}

ProcessState process_state(const char *name) {
    char *rest = NULL;
    if (!name || strtoull(name, &rest, 16) != machine_key() || !*rest)
        return PROCESS_UNSEEN;
    const long pid = strtol(rest + 1, &rest, 10);
    const uint64_t start = strtoull(rest + (*rest != '\0'), NULL, 10);
    if (pid <= 0 || start == 0 || (kill((pid_t)pid, 0) != 0 && errno == EPERM))
        return PROCESS_UNSEEN;
    return process_stat(pid, STAT_START_TIME) == start ? PROCESS_ALIVE : PROCESS_GONE;
}
