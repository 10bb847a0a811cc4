#include "trainer/process.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>

size_t read_file_start(const char *path, char *start, size_t size) {
    FILE *file = fopen(path, "rbe");
    const size_t count = file ? fread(start, 1, size - 1, file) : 0;
    start[count] = '\0';
    if (file)
        fclose(file);
    return count;
}

uint64_t process_stat(long pid, StatField field) {
    char path[48], line[1024]; // "PID (NAME) STATE PARENT ...", where NAME may hold spaces
    snprintf(path, sizeof path, "/proc/%ld/stat", pid);
    read_file_start(path, line, sizeof line);
    const char *at = strrchr(line, ')');
    if (!at || strncmp(at, ") Z", 3) == 0)
        return 0;
    for (StatField before = 2; at && before < field; before++)
        at = strchr(at + 1, ' ');
    return at ? strtoull(at, NULL, 10) : 0;
}
