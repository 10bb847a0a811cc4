// peak_memory FILE COMMAND... runs the command, writes the most KiB that it held in memory, and exits with its status.
#include <spawn.h>
#include <stdio.h>
#include <sys/resource.h>
#include <sys/wait.h>
#include <unistd.h>

enum { OWN_FAILURE = 125 };

int main(int argc, char **argv) {
    pid_t child;
    int status;
    struct rusage usage;
    if (argc < 3 || posix_spawnp(&child, argv[2], NULL, NULL, argv + 2, environ) != 0 ||
        wait4(child, &status, 0, &usage) != child)
        return OWN_FAILURE;
    FILE *out = fopen(argv[1], "w");
    if (!out)
        return OWN_FAILURE;
    fprintf(out, "%ld\n", usage.ru_maxrss);
    return fclose(out) == 0 && WIFEXITED(status) ? WEXITSTATUS(status) : OWN_FAILURE;
}
