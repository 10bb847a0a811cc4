#include "gpu/rehearsal.h"

#include <errno.h>
#include <signal.h>
#include <sys/mman.h>
#include <sys/resource.h>
#include <sys/wait.h>
#include <unistd.h>

enum { MOST_SECONDS = 60 };

typedef struct {
    Rehearsal outcome;
    Error error;
} Report;

Rehearsal rehearse(bool (*work)(void *context, Error *error), void *context, Error *error) {
    Report *report = mmap(NULL, sizeof *report, PROT_READ | PROT_WRITE, MAP_SHARED | MAP_ANONYMOUS, -1, 0);
    if (report == MAP_FAILED)
        return REHEARSAL_IMPOSSIBLE;
    report->outcome = REHEARSAL_CRASHED;
    const pid_t child = fork();
    if (child == 0) {
        setrlimit(RLIMIT_CORE, &(struct rlimit){0});
        signal(SIGALRM, SIG_DFL);
        alarm(MOST_SECONDS);
        report->outcome = work(context, &report->error) ? REHEARSAL_PASSED : REHEARSAL_FAILED;
        _exit(0);
    }
    while (child > 0 && waitpid(child, NULL, 0) < 0 && errno == EINTR) {
    }
    const Rehearsal outcome = child > 0 ? report->outcome : REHEARSAL_IMPOSSIBLE;
    if (outcome == REHEARSAL_FAILED)
        *error = report->error;
    munmap(report, sizeof *report);
    return outcome;
}
