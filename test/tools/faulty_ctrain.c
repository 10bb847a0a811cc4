// ctrain, except that the FAULT_AT-th of its calls to fsync, rename and symlink together goes wrong.
// FAULT=error fails it with EIO, and FAULT=kill raises SIGKILL in its place; FAULT=int and FAULT=term
// raise those signals before it. Each says so on standard error.
// REFUSE_FLOCK and REFUSE_SYMLINK, each an errno, imitate a file system that lacks the call.
#include "main.c"

#include <errno.h>
#include <stdlib.h>
#include <string.h>
#include <sys/file.h>
#include <sys/syscall.h>

static bool goes_wrong(const char *call) {
    static unsigned long calls;
    const char *fault = getenv("FAULT");
    const char *at = getenv("FAULT_AT");
    if (!fault || !at || ++calls != strtoul(at, NULL, 10))
        return false;
    fprintf(stderr, "fault in %s\n", call);
    if (strcmp(fault, "kill") == 0)
        raise(SIGKILL);
    if (strcmp(fault, "error") != 0)
        raise(strcmp(fault, "int") == 0 ? SIGINT : SIGTERM);
    errno = EIO;
    return strcmp(fault, "error") == 0;
}

static bool is_refused(const char *variable) {
    const char *cause = getenv(variable);
    if (cause)
        errno = (int)strtol(cause, NULL, 10);
    return cause != NULL;
}

int flock(int fd, int operation) {
    return is_refused("REFUSE_FLOCK") ? -1 : (int)syscall(SYS_flock, fd, operation);
}

int fsync(int fd) {
    return goes_wrong("fsync") ? -1 : (int)syscall(SYS_fsync, fd);
}

int rename(const char *old, const char *new) {
    return goes_wrong("rename") ? -1 : renameat(AT_FDCWD, old, AT_FDCWD, new);
}

int symlink(const char *from, const char *to) {
    return is_refused("REFUSE_SYMLINK") || goes_wrong("symlink") ? -1 : symlinkat(from, AT_FDCWD, to);
}
