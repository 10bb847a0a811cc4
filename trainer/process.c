#include "trainer/process.h"

#include "base/file.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>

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
