#include "gpu/python.h"

#include "base/bytes.h"
#include "base/clock.h"

#include <errno.h>
#include <fcntl.h>
#include <limits.h>
#include <poll.h>
#include <signal.h>
#include <spawn.h>
#include <stdio.h>
#include <sys/stat.h>
#include <sys/wait.h>
#include <unistd.h>

enum { MOST_SECONDS = 10, MOST_BYTES = 1 << 20 };

// `sys` is built in, so nothing is imported from the working folder. NULs part the paths from each other, and from
// whatever a wrapper or a site's hook prints.
static const char question[] = "import sys; sys.stdout.buffer.write('\\0'.join(['', sys.prefix, *sys.path, ''])"
                               ".encode(sys.getfilesystemencoding(), 'surrogateescape'))";

// Unlike execvp, this passes over the working folder.
static bool find_program(char path[PATH_MAX]) {
    for (const char *list = getenv("PATH"); list && *list;) {
        const size_t length = strcspn(list, ":");
        struct stat status;
        if (*list == '/' && snprintf(path, PATH_MAX, "%.*s/python3", (int)length, list) < PATH_MAX &&
            stat(path, &status) == 0 && S_ISREG(status.st_mode) && access(path, X_OK) == 0)
            return true;
        list += length + (list[length] == ':');
    }
    return false;
}

// PYTHONPATH may lead to the working folder, from which Python would then import as it starts.
static char **environment_without_python_path(void) {
    size_t count = 0;
    while (environ[count])
        count++;
    char **kept = calloc(count + 1, sizeof *kept);
    for (size_t i = 0, k = 0; kept && i < count; i++)
        if (strncmp(environ[i], "PYTHONPATH=", strlen("PYTHONPATH=")) != 0)
            kept[k++] = environ[i];
    return kept;
}

// The child leads a process group, since a shim starts further programs.
static bool start(const char *program, int output, pid_t *child) {
    char *const arguments[] = {(char *)program, "-c", (char *)question, NULL};
    char **environment = environment_without_python_path();
    posix_spawn_file_actions_t actions;
    posix_spawnattr_t attributes;
    posix_spawn_file_actions_init(&actions);
    posix_spawnattr_init(&attributes);
    const bool started = environment && posix_spawn_file_actions_adddup2(&actions, output, STDOUT_FILENO) == 0 &&
                         posix_spawn_file_actions_addopen(&actions, STDIN_FILENO, "/dev/null", O_RDONLY, 0) == 0 &&
                         posix_spawn_file_actions_addopen(&actions, STDERR_FILENO, "/dev/null", O_WRONLY, 0) == 0 &&
                         posix_spawnattr_setflags(&attributes, POSIX_SPAWN_SETPGROUP) == 0 &&
                         posix_spawn(child, program, &actions, &attributes, arguments, environment) == 0;
    posix_spawnattr_destroy(&attributes);
    posix_spawn_file_actions_destroy(&actions);
    free(environment);
    return started;
}

// False if the time ran out.
static bool read_answer(int input, Bytes *answer) {
    const double end = clock_seconds() + MOST_SECONDS;
    while (answer->size < MOST_BYTES) {
        const double left = end - clock_seconds();
        if (left <= 0)
            return false;
        if (poll(&(struct pollfd){.fd = input, .events = POLLIN}, 1, (int)(1000 * left) + 1) <= 0)
            continue;
        char chunk[4096];
        const ssize_t count = read(input, chunk, sizeof chunk);
        if (count < 0 && errno == EINTR)
            continue;
        if (count <= 0 || !bytes_append(answer, chunk, (size_t)count))
            break;
    }
    return true;
}

// Returns the problem, or NULL.
static const char *ask(Bytes *answer) {
    char program[PATH_MAX];
    if (!find_program(program))
        return "there is no python3 on the PATH";
    int ends[2];
    if (pipe2(ends, O_CLOEXEC) != 0)
        return "python3 does not start";
    pid_t child = 0;
    const bool started = start(program, ends[1], &child);
    close(ends[1]);
    const bool in_time = started && read_answer(ends[0], answer);
    close(ends[0]);
    if (!started)
        return "python3 does not start";
    kill(-child, SIGKILL);
    while (waitpid(child, NULL, 0) < 0 && errno == EINTR) {
    }
    return in_time ? NULL : "python3 did not answer in time";
}

// Takes the paths that have a NUL on both sides.
static void split(const Bytes *answer, PythonPlaces *places) {
    char *const text = answer->data;
    places->folders = calloc(answer->size / 2 + 1, sizeof *places->folders);
    char *path = NULL;
    for (size_t i = 0; places->folders && i < answer->size; i++) {
        if (text[i])
            continue;
        if (path && *path == '/')
            *(places->prefix ? &places->folders[places->folder_count++] : &places->prefix) = path;
        path = text + i + 1;
    }
}

const PythonPlaces *python_places(void) {
    static PythonPlaces places;
    static Bytes answer;
    if (!places.prefix && !places.problem) {
        const char *problem = ask(&answer);
        split(&answer, &places);
        if (!places.prefix)
            places.problem = problem ? problem : "python3 did not say where its packages are";
    }
    return &places;
}
